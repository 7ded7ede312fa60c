// What the names of GGUF files tell.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace drover {

// The name of the vision projector in a model's folder in the store.
inline constexpr std::string_view kStoredProjector = "mmproj.gguf";

// A GGUF file's name in upper case, without ".gguf" and a shard's suffix such as "-00001-of-00003".
std::string GgufStem(std::string_view file);

bool IsProjectorName(std::string_view file);

// Chooses the vision projector for the file `model` among the files beside it, and returns its
// index. A projector must name the same model, or else name none and have no other model beside it:
// one that belongs to another model may well load, and then gives wrong answers. In a repository,
// which is about one model, `any_name` lets other names do as a last resort.
//
// A quantized model prefers a projector in Q8_0, and any other one in F16.
std::optional<size_t> ChooseProjector(std::string_view model, std::span<const std::string> files,
                                      bool any_name);

}  // namespace drover
