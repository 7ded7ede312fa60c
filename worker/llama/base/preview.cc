#include "worker/llama/base/preview.h"

#include <ggml-cpp.h>
#include <llama-cpp.h>

#include <algorithm>
#include <optional>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "lib/text/utf8.h"
#include "worker/llama/base/library.h"
#include "worker/llama/base/vocabulary.h"

namespace drover {
namespace {

std::optional<double> NumberAt(const llama_model* model, const std::string& key) {
  double number = 0;
  return absl::SimpleAtod(Metadata(model, key), &number) && std::abs(number) <= wire::kMaxTokenCount
             ? std::optional(number)
             : std::nullopt;
}

int CountAt(const llama_model* model, const std::string& key) {
  return static_cast<int>(NumberAt(model, key).value_or(0));
}

// libllama's metadata leaves out arrays.
std::vector<std::string> LabelsIn(const std::string& path, const std::string& architecture) {
  const gguf_context_ptr gguf(
      gguf_init_from_file(path.c_str(), {.no_alloc = true, .ctx = nullptr}));
  const int64_t key =
      gguf ? gguf_find_key(gguf.get(), (architecture + ".classifier.output_labels").c_str()) : -1;
  if (key < 0 || gguf_get_kv_type(gguf.get(), key) != GGUF_TYPE_ARRAY ||
      gguf_get_arr_type(gguf.get(), key) != GGUF_TYPE_STRING)
    return {};
  std::vector<std::string> labels(gguf_get_arr_n(gguf.get(), key));
  for (size_t i = 0; i < labels.size(); ++i)
    labels[i] = ToValidUtf8(gguf_get_arr_str(gguf.get(), key, i));
  return labels;
}

}  // namespace

void DescribeGeneration(const llama_model* model, wire::ModelDescription& description) {
  if (const char* source = llama_model_chat_template(model, nullptr))
    description.set_chat_template(source);
  if (const char* source = llama_model_chat_template(model, "tool_use"))
    description.set_tool_template(source);
  const auto read = [&](const char* name) {
    return NumberAt(model, absl::StrCat("general.sampling.", name));
  };
  wire::SamplingDefaults& sampling = *description.mutable_sampling();
  if (const auto value = read("temp")) sampling.set_temperature(*value);
  if (const auto value = read("top_p")) sampling.set_top_p(*value);
  if (const auto value = read("min_p")) sampling.set_min_p(*value);
  if (const auto value = read("penalty_repeat")) sampling.set_repeat_penalty(*value);
  // In llama.cpp, a negative count is no limit.
  if (const auto value = read("top_k")) sampling.set_top_k(std::max(static_cast<int>(*value), 0));
  if (const auto value = read("penalty_last_n"))
    sampling.set_repeat_window(*value < 0 ? wire::kMaxTokenCount : static_cast<int>(*value));
}

absl::StatusOr<wire::ModelDescription> PreviewModel(const std::string& path) {
  llama_model_params params = llama_model_default_params();
  params.vocab_only = true;
  TakeLlamaError();
  const llama_model_ptr owner(llama_model_load_from_file(path.c_str(), params));
  const llama_model* model = owner.get();
  if (model == nullptr)
    return absl::InvalidArgumentError(absl::StrCat("cannot load ", path, ": ", TakeLlamaError()));
  if (llama_vocab_type(llama_model_get_vocab(model)) == LLAMA_VOCAB_TYPE_NONE)
    return absl::InvalidArgumentError(absl::StrCat(path, " has no tokenizer"));
  const std::string architecture = Metadata(model, "general.architecture");
  wire::ModelDescription description;
  description.set_architecture(architecture);
  description.set_can_resume(true);
  const int width = CountAt(model, architecture + ".embedding_length_out");
  description.set_width(width > 0 ? width : CountAt(model, architecture + ".embedding_length"));
  Vocabulary(model).Describe(description);
  const int pooling = CountAt(model, architecture + ".pooling_type");
  if (pooling == LLAMA_POOLING_TYPE_RANK) {
    const std::vector<std::string> labels = LabelsIn(path, architecture);
    description.set_output(labels.size() > 1 ? wire::OUTPUT_LABELS : wire::OUTPUT_SCORE);
    if (labels.size() > 1) description.mutable_labels()->Assign(labels.begin(), labels.end());
  } else if (pooling > 0 && pooling < LLAMA_POOLING_TYPE_RANK) {
    description.set_output(wire::OUTPUT_EMBEDDING);
  } else if (Metadata(model, architecture + ".attention.causal") == "false") {
    description.set_output(wire::OUTPUT_NOTHING);
  } else {
    DescribeGeneration(model, description);
  }
  return description;
}

}  // namespace drover
