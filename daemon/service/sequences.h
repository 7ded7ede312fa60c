// Builds the token sequences that embedding, reranking and classifier models take as input.
#pragma once

#include <optional>
#include <span>
#include <vector>
#include "absl/status/statusor.h"
#include "drover/v1/embedding.pb.h"
#include "proto/wire.h"

namespace drover {

// Splits the result of a Tokenize call into the ids of each piece. The spans point into
// `tokenized`.
std::vector<std::span<const int32_t>> IdsByPiece(const wire::TokenIds& tokenized);

// Removes the special tokens that MakeSequence() puts around one text, if `ids` has all of them.
std::span<const int32_t> WithoutWrapping(const wire::ModelDescription& model,
                                         std::span<const int32_t> ids);

// Wraps one text, or a pair, in the model's special tokens. If the result is too long, the longer
// text is truncated first, from its end. If `truncate` is null, that is an error instead.
absl::StatusOr<wire::Sequence> MakeSequence(const wire::ModelDescription& model,
                                            std::span<const int32_t> first,
                                            std::optional<std::span<const int32_t>> second,
                                            const v1::Truncation* truncate);

}  // namespace drover
