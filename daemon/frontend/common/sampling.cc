#include "daemon/frontend/common/sampling.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "daemon/frontend/common/response_format.h"
#include "daemon/frontend/common/unserved_fields.h"
#include "lib/text/display.h"

namespace drover {
namespace {

void ReadSeed(const BodyField& seed, v1::Sampling& sampling) {
  if (!seed) return;
  // llama-server's clients send -1 to ask for a random seed.
  if (seed.json().is_number_unsigned() || (seed.json().is_number_integer() && seed.json() != -1)) {
    sampling.set_seed(seed.json().get<uint64_t>());
  } else if (const int32_t small = seed.Int().value_or(-1); small != -1) {
    sampling.set_seed(small);
  }
}

void ReadSampling(const BodyField& body, v1::Sampling& sampling) {
  const auto number = [&](const BodyField& field, void (v1::Sampling::*set)(double)) {
    if (const std::optional<double> value = field.Number()) (sampling.*set)(*value);
  };
  number(body["temperature"], &v1::Sampling::set_temperature);
  number(body["top_p"], &v1::Sampling::set_top_p);
  number(body["min_p"], &v1::Sampling::set_min_p);
  number(body["presence_penalty"], &v1::Sampling::set_presence_penalty);
  number(body["frequency_penalty"], &v1::Sampling::set_frequency_penalty);
  number(body.Either("repeat_penalty", "repetition_penalty"), &v1::Sampling::set_repeat_penalty);
  // Other servers take -1 to mean no limit, so accept that too.
  if (const auto top_k = body["top_k"].Int()) sampling.set_top_k(*top_k == -1 ? 0 : *top_k);
  if (const auto window = body.Either("repeat_window", "repeat_last_n").Int())
    sampling.set_repeat_window(*window == -1 ? INT32_MAX : *window);
  sampling.set_min_tokens(body["min_tokens"].Int().value_or(0));
  sampling.set_ignore_eos(body["ignore_eos"].Bool().value_or(false));
  const std::vector<int32_t> stop_ids = body["stop_token_ids"].Ids();
  sampling.mutable_stop_token_ids()->Assign(stop_ids.begin(), stop_ids.end());
  ReadSeed(body["seed"], sampling);

  const BodyField stop = body["stop"];
  ReadStops(stop.json().is_string() ? std::vector{stop} : stop.Items(), sampling);
  const BodyField biases = body["logit_bias"];
  if (biases && !biases.json().is_object())
    return biases.Expected("an object from token ids to numbers");
  for (const auto& [key, value] : biases.json().items()) {
    int32_t id = 0;
    if (!absl::SimpleAtoi(key, &id) || !value.is_number())
      return biases.Fail(absl::StrCat("must map token ids to numbers, and has ", Quoted(key)));
    (*sampling.mutable_logit_bias())[id] = value.get<double>();
  }
}

}  // namespace

void ReadStops(const std::vector<BodyField>& stops, v1::Sampling& sampling) {
  for (const BodyField& stop : stops) {
    if (std::string text = stop.Text(); !text.empty()) sampling.add_stop(std::move(text));
  }
}

void ReadGeneration(const BodyField& body, v1::ChatRequest& chat) {
  ReadSampling(body, *chat.mutable_sampling());
  *chat.mutable_response_format() = ReadResponseFormat(body);
  RefuseUnservedGeneration(body);
}

void ReadTokenLimit(const BodyField& limit, int least, GenerateRequest& request) {
  const int32_t tokens = limit.Int().value_or(-1);
  if (tokens == -1) return;
  if (tokens < least) limit.Expected(absl::StrCat(least, " or more"));
  request.prefill_only = tokens == 0;
  request.chat.mutable_sampling()->set_max_tokens(std::max(tokens, 1));
}

OrderedJson ReadTemplateArguments(const BodyField& body) {
  const BodyField arguments = body["chat_template_kwargs"];
  if (arguments && !arguments.json().is_object()) arguments.Expected("an object");
  return arguments.json().is_object() ? arguments.json() : OrderedJson::object();
}

}  // namespace drover
