#include "config/sampling.h"

#include <array>
#include <limits>

namespace drover {
namespace {

using google::protobuf::FieldDescriptor;

constexpr double kLargestCount = std::numeric_limits<int32_t>::max();

constexpr auto kFields = std::to_array<SamplingField>({
    {"temperature", 0, 100, 0.8},
    {"top_k", 0, kLargestCount, 40},
    {"top_p", 0, 1, 0.95},
    {"min_p", 0, 1, 0.05},
    {"repeat_penalty", 0.01, 10, 1},
    {"repeat_window", 0, kLargestCount, 64},
    {"presence_penalty", -2, 2, 0},
    {"frequency_penalty", -2, 2, 0},
});

}  // namespace

std::span<const SamplingField> SamplingFields() { return kFields; }

bool SamplingField::is_integer() const {
  return v1::Sampling::descriptor()->FindFieldByName(name)->type() == FieldDescriptor::TYPE_INT32;
}

std::optional<double> SamplingField::Get(const google::protobuf::Message& message) const {
  const FieldDescriptor* field = message.GetDescriptor()->FindFieldByName(name);
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  if (field == nullptr || !reflection.HasField(message, field)) return std::nullopt;
  return is_integer() ? reflection.GetInt32(message, field) : reflection.GetDouble(message, field);
}

void SamplingField::Set(v1::Sampling& sampling, double value) const {
  const FieldDescriptor* field = v1::Sampling::descriptor()->FindFieldByName(name);
  if (is_integer()) {
    v1::Sampling::GetReflection()->SetInt32(&sampling, field, static_cast<int32_t>(value));
  } else {
    v1::Sampling::GetReflection()->SetDouble(&sampling, field, value);
  }
}

}  // namespace drover
