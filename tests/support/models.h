// Tiny models that the tests write, and that run in the real worker on the real libllama.
#pragma once

#include <ggml.h>

#include <map>
#include <string>
#include <utility>
#include <vector>

namespace drover::test {

inline constexpr std::string_view kChatMl =
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant{{ '\\n' }}";

// The vocabulary is these, then the 256 bytes, then the script's other pieces.
enum TestToken { kUnknown, kBos, kEos, kTurnStart, kTurnEnd, kThink, kFirstByte };

struct TestModel {
  // Makes a scripted model: each pair {a, b} means that token b follows token a. An `a` of ""
  // matches any token that has no pair of its own. Tokens that follow the same token are equally
  // likely.
  std::vector<std::pair<std::string, std::string>> script;
  // With no script, the weights are random and attention is real, so every earlier token matters.
  unsigned seed = 1;
  std::string chat_template{kChatMl};
  int context = 4096;
  std::vector<std::string> controls;  // Pieces that are control tokens.
  bool add_bos = false;
  bool add_space_prefix = false;
  // Or "gemma3", with a sliding window; "lfm2", with a recurrent layer; or "qwen2vl", with M-RoPE.
  std::string architecture = "llama";
  bool causal = true;
  ggml_type type = GGML_TYPE_F32;  // The type of the weight matrices.
  int width = 64;
  int heads = 2;                         // Query heads, which share two KV heads.
  int experts = 0;                       // Each token is routed to two of them.
  std::map<std::string, float> numbers;  // Further metadata.

  // Returns `path`.
  std::string Write(const std::string& path) const;
};

// A model that outputs `pieces`, which must all differ, and then ends its turn.
TestModel Says(const std::vector<std::string>& pieces);

// A model that never ends its turn: each token is one of sixteen words, at random.
TestModel Babbler();

// The files of a Hugging Face repository with a tiny random Llama model, by name. Its tokenizer is
// byte-level BPE, or with `sentence_piece`, of Llama 2's kind.
std::map<std::string, std::string> TinyRepository(
    bool sentence_piece = false,
    const std::map<std::string, std::vector<size_t>>& more_tensors = {});

// The same for a BERT with a context of 32 tokens and 32 dimensions, whose vocabulary is letters
// and "word". The classifier is a DistilBERT with the labels BAD, FAIR and GOOD.
enum class BertKind { kEmbedder, kReranker, kClassifier, kHeadless };
std::map<std::string, std::string> TinyBert(BertKind kind);

// The same for an XLM-R reranker with 34 positions. Its Unigram tokenizer has the tokens <s>,
// <pad>,
// </s>, <unk>, ▁, a, b, ▁a, ab, ▁ab, <, s and >, and normalizes A to a.
std::map<std::string, std::string> TinyXlmRoberta();

}  // namespace drover::test
