// What an encoder reads.
#pragma once

#include <optional>
#include <span>
#include <vector>
#include "absl/status/statusor.h"
#include "drover/v1/embedding.pb.h"
#include "proto/wire.h"

namespace drover {

// The ids of each piece of a Tokenize call. They refer to `tokenized`.
std::vector<std::span<const int32_t>> IdsByPiece(const wire::TokenIds& tokenized);

// One text, or a pair, between the special tokens that the model wants. If that is too long, the
// longer text loses its end, or without `truncate` it is refused.
absl::StatusOr<wire::Sequence> MakeSequence(const wire::ModelDescription& model,
                                            std::span<const int32_t> first,
                                            std::optional<std::span<const int32_t>> second,
                                            const v1::Truncation* truncate);

}  // namespace drover
