#include "worker/import/mapping.h"

#include <algorithm>
#include <set>
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"

namespace drover {

absl::Status CannotImport(std::string_view what) {
  return absl::UnimplementedError(absl::StrCat(what, " cannot be imported"));
}

int SizeReader::operator()(std::string_view key, int64_t fallback, int64_t most) {
  const int64_t value = MemberOr(config, key, fallback);
  if (value >= 1 && value <= most) return static_cast<int>(value);
  status.Update(Failure(Reason::kModelInvalid, "config.json needs ", key, " from 1 to ", most));
  return 1;
}

absl::StatusOr<std::vector<OutputTensor>> MapTensors(const std::vector<TensorRule>& rules,
                                                     const TensorIndex& stored,
                                                     const std::vector<std::string_view>& ignored) {
  std::vector<OutputTensor> tensors;
  std::set<std::string> known;
  for (const TensorRule& rule : rules) {
    known.insert(rule.from);
    const auto found = stored.find(rule.from);
    if (found == stored.end()) {
      if (!rule.required) continue;
      return Failure(Reason::kModelInvalid, "the weights lack the tensor ", rule.from);
    }
    const StoredTensor& source = found->second;
    if (source.shape != rule.shape) {
      return Failure(Reason::kModelInvalid, "tensor ", rule.from, " is ",
                     absl::StrJoin(source.shape, "x"), ", but config.json says ",
                     absl::StrJoin(rule.shape, "x"));
    }
    const auto values = [source,
                         rearrange = rule.rearrange]() -> absl::StatusOr<std::vector<float>> {
      absl::StatusOr<std::vector<float>> read = source.Read();
      if (!read.ok() || !rearrange) return read;
      return rearrange(*read, source.shape[0]);
    };
    tensors.push_back({rule.to, rule.shape.back(), rule.shape.size() == 2 ? rule.shape[0] : 1,
                       values, rule.exact});
    if (const std::vector<int64_t>& shape = rule.shape; shape.size() == 4)
      tensors.back() = {rule.to, shape[1] * shape[2] * shape[3], shape[0], values,
                        true,    {shape[3], shape[2], shape[1]}};
  }
  for (const auto& entry : stored) {
    const auto in_name = [&](std::string_view part) {
      return absl::StrContains(entry.first, part);
    };
    if (!known.contains(entry.first) && std::ranges::none_of(ignored, in_name)) {
      return CannotImport("a model with the tensor " + Quoted(entry.first));
    }
  }
  return tensors;
}

}  // namespace drover
