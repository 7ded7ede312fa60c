#include "daemon/frontend/common/unserved_fields.h"

#include <algorithm>
#include <map>
#include <span>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace drover {
namespace {

struct Unserved {
  std::string_view name;
  // A JSON list of the values that change nothing. An empty string, list or object never does.
  std::string_view neutral = "[]";
  std::string_view instead;
};

constexpr auto kGeneration = std::to_array<Unserved>({
    // OpenAI.
    {"functions", "[]", "use `tools`"},
    {"function_call", R"(["none", "auto"])", "use `tool_choice`"},
    {"audio"},
    {"web_search_options"},
    {"verbosity", R"(["medium"])"},
    // vLLM.
    {"use_beam_search", "[false]"},
    {"length_penalty", "[1]"},
    {"allowed_token_ids", "[]", "use `logit_bias` or `guided_choice`"},
    {"bad_words", "[]", "use `logit_bias`"},
    {"logits_processors"},
    {"repetition_detection"},
    {"include_stop_str_in_output", "[false]", "the stop string is in `stop_reason`"},
    {"skip_special_tokens", "[true]", "use `return_token_ids`"},
    {"truncate_prompt_tokens", "[]", "shorten the prompt"},
    {"prompt_logprobs", "[false]", "use `echo` with `logprobs` in a completion"},
    {"prompt_embeds"},
    {"chat_template", "[]", "set the model's `chat_template` in the config"},
    {"documents", "[]", "put them in `chat_template_kwargs`"},
    {"mm_processor_kwargs"},
    {"include_reasoning", "[true]"},
    {"thinking_token_budget", "[-1]", "use `reasoning_budget`"},
    {"return_tokens_as_token_ids", "[false]", "use `return_token_ids`"},
    {"guided_whitespace_pattern"},
    {"structural_tag"},
    {"logprob_token_ids", "[]", "use `top_logprobs`"},
    // llama-server. The other settings of DRY, XTC and Mirostat do nothing without these.
    {"typical_p", "[1]"},
    {"typ_p", "[1]"},
    {"tfs_z", "[1]"},
    {"top_n_sigma", "[-1, 0]"},
    {"dynatemp_range", "[0]"},
    {"mirostat", "[0]"},
    {"dry_multiplier", "[0]"},
    {"xtc_probability", "[0]"},
    {"adaptive_target", "[-1]"},
    {"min_keep", "[0, 1]"},
    {"n_probs", "[0]", "use `logprobs`"},
    {"post_sampling_probs", "[false]"},
    {"n_cmpl", "[1]", "use `n`"},
    {"n_indent", "[0]"},
    {"t_max_predict_ms", "[-1, 0]"},
    {"grammar_lazy", "[false]"},
    {"grammar_triggers"},
    {"preserved_tokens"},
    {"lora"},
    {"image_data"},
    {"multimodal_data"},
    {"images"},
    {"input_prefix"},
    {"input_suffix"},
    {"reasoning_format", R"(["auto", "deepseek"])"},
    {"thinking_budget_tokens", "[-1]", "use `reasoning_budget`"},
    {"thinking_forced_open", "[false]"},
    {"parse_tool_calls", "[true]"},
    {"generation_prompt"},
    {"response_fields"},
});

constexpr auto kMessage = std::to_array<Unserved>({
    {"images", "[]", "use parts of the type `image_url`"},
    {"audio"},
    {"function_call", "[]", "use `tool_calls`"},
});

constexpr auto kEncoding = std::to_array<Unserved>({
    {"add_special_tokens", "[true]"},
    {"normalize", "[true]"},
    {"embd_normalize", "[2]"},
    {"embed_dtype", R"(["float32"])"},
    {"endianness", R"(["native", "little"])"},
    {"truncation_side", R"(["right"])"},
    {"instruction", "[]", "put it in the text"},
    {"messages", "[]", "use `input`"},
});

// Embeddings are normalized, and a reranker's scores are logits or not, depending on the endpoint.
constexpr auto kActivated =
    std::to_array<Unserved>({{"use_activation", "[true]"}, {"activation", "[true]"}});
constexpr auto kNotActivated =
    std::to_array<Unserved>({{"use_activation", "[false]", "use POST /rerank"},
                             {"activation", "[false]", "use POST /rerank"}});

// Cohere.
constexpr auto kReranking =
    std::to_array<Unserved>({{"rank_fields", R"([["text"]])", "send each document as text"}});

// Whether llama-server's `samplers`, a list of names or a string of their letters, has the samplers
// that Drover applies, in their usual order. Any other is off, or its own setting is refused.
bool IsUsualOrder(const OrderedJson& samplers) {
  static const std::map<std::string, char> letters = {
      {"penalties", 'e'}, {"top_k", 'k'}, {"top_p", 'p'}, {"min_p", 'm'}, {"temperature", 't'}};
  std::string order = samplers.is_string() ? samplers.get<std::string>() : "";
  for (const OrderedJson& name : samplers) {
    if (samplers.is_array() && name.is_string() && letters.contains(name))
      order += letters.at(name);
  }
  std::erase_if(order, [](char letter) { return !absl::StrContains("ekpmt", letter); });
  return order == "ekpmt" || order == "kpmt";
}

bool IsBlank(const OrderedJson& value) {
  return value.is_string() ? value.get_ref<const std::string&>().empty() : value.empty();
}

void Refuse(const BodyField& object, std::span<const Unserved> fields) {
  for (const Unserved& unserved : fields) {
    if (!object.json().contains(unserved.name)) continue;
    const BodyField field = object[unserved.name];
    // An empty `web_search_options` turns searching on.
    const bool blank = unserved.name == "web_search_options" ? !field : IsBlank(field.json());
    const OrderedJson neutral = OrderedJson::parse(unserved.neutral);
    if (blank || std::ranges::count(neutral, field.json()) > 0) continue;
    field.Fail(absl::StrCat("is not served, and would change the answer; ",
                            unserved.instead.empty() ? "leave it out" : unserved.instead));
  }
}

}  // namespace

void RefuseUnservedGeneration(const BodyField& body) {
  Refuse(body, kGeneration);
  if (const BodyField samplers = body["samplers"];
      !IsBlank(samplers.json()) && !IsUsualOrder(samplers.json()))
    samplers.Fail(
        "is served only with top_k, top_p, min_p and temperature, in that order; leave it out");
}
void RefuseUnservedInMessage(const BodyField& message) { Refuse(message, kMessage); }
void RefuseUnservedEmbedding(const BodyField& body) {
  Refuse(body, kEncoding);
  Refuse(body, kActivated);
}

void RefuseUnservedReranking(const BodyField& body, bool logits) {
  Refuse(body, kEncoding);
  Refuse(body, kReranking);
  Refuse(body, logits ? kNotActivated : kActivated);
}

}  // namespace drover
