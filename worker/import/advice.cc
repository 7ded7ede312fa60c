#include "worker/import/advice.h"

#include <algorithm>
#include <array>
#include <string>

namespace drover {
namespace {

// The `model_type` of embedding models that libllama runs, and the importer may refuse.
constexpr auto kEmbeddersOfLlamaCpp = std::to_array<std::string_view>(
    {"camembert", "eurobert", "gemma3_text", "lfm2", "llama", "mistral", "modernbert", "neobert",
     "nomic_bert", "qwen2", "qwen3"});

std::string StringOrEmpty(const Json& value) {
  return value.is_string() ? value.get<std::string>() : "";
}

}  // namespace

std::string_view AdviceFor(const Json& config) {
  const Json& names = Member(config, "architectures");
  const std::string name = names.is_array() && !names.empty() ? StringOrEmpty(names[0]) : "";
  const std::string type = StringOrEmpty(Member(config, "model_type"));
  if (type == "whisper" || name.ends_with("ForCTC") || name.ends_with("ForAudioClassification")) {
    return "Drover serves no speech models, not even from a GGUF; use a speech server, such as "
           "whisper.cpp's for Whisper";
  }
  // The worker applies only the classification heads of BERT's family, whatever the file's format.
  if (name.ends_with("ForSequenceClassification")) {
    return "Use a reranker or classifier based on plain BERT, DistilBERT, RoBERTa or XLM-R, such "
           "as hf:cross-encoder/mmarco-mMiniLMv2-L12-H384-v1";
  }
  if (Member(config, "is_encoder_decoder") == true) {
    return "Drover serves no encoder-decoder models, not even from a GGUF; use a decoder-only chat "
           "model, such as hf:HuggingFaceTB/SmolLM3-3B";
  }
  const bool is_base = name.empty() || name.ends_with("Model") || name.ends_with("ForMaskedLM");
  if (name.ends_with("ForCausalLM") || name.ends_with("LMHeadModel") ||
      (is_base && std::ranges::count(kEmbeddersOfLlamaCpp, type) > 0)) {
    return "Use a GGUF of this model if llama.cpp supports it, as a file or as hf:OWNER/REPO-GGUF";
  }
  if (name.ends_with("ForConditionalGeneration")) {
    return "Use a GGUF of this model if llama.cpp supports it, as a file or as hf:OWNER/REPO-GGUF; "
           "for images it needs its mmproj file too";
  }
  if (is_base && config.contains("vocab_size")) {
    return "Use an embedding model based on plain BERT, DistilBERT, RoBERTa or XLM-R, such as "
           "hf:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2";
  }
  return "Drover serves only models that generate, embed, rerank or classify whole texts; use "
         "another server for this one";
}

}  // namespace drover
