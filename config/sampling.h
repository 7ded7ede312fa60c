// The sampling settings that a model can have defaults for.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "drover/v1/generation.pb.h"

namespace drover {

// A numeric field of v1::Sampling, with its valid range.
struct SamplingField {
  bool is_integer() const;
  // The value of the field of this name in any message, if it has one and that is set.
  std::optional<double> Get(const google::protobuf::Message& message) const;
  void Set(v1::Sampling& sampling, double value) const;

  std::string_view name;
  double low;
  double high;
  double default_value;  // Applies if neither the request, the config nor the model has a value.
};

std::span<const SamplingField> SamplingFields();

}  // namespace drover
