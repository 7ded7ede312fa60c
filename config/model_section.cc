#include "config/model_section.h"

#include "config/engines.h"
#include "config/profile.h"
#include "config/reference.h"
#include "config/sampling.h"
#include "config/toml_file.h"
#include "lib/errors/failure.h"
#include "proto/images.h"

namespace drover {
namespace {

constexpr uint64_t kMaxMemory = 100'000'000'000'000;

// The keys are the names of the message's fields.
void ReadReplyFormat(TableReader& in, v1::ReplyFormat& format) {
  const google::protobuf::Descriptor& fields = *v1::ReplyFormat::descriptor();
  const google::protobuf::Reflection& reflection = *v1::ReplyFormat::GetReflection();
  for (int i = 0; i < fields.field_count(); ++i) {
    const google::protobuf::FieldDescriptor* field = fields.field(i);
    if (!field->has_presence()) continue;
    std::string text = reflection.GetString(format, field);
    in.Exact(field->name(), text);
    if (text.size() > kMaxStopBytes) {
      in.Check(field->name(), Failure(Reason::kInvalidArgument, "`", field->name(),
                                      "` may have at most ", kMaxStopBytes, " bytes"));
    }
    if (in.Has(field->name())) reflection.SetString(&format, field, text);
  }
}

void ReadSampling(TableReader& in, v1::Sampling& sampling) {
  for (const SamplingField& field : SamplingFields()) {
    std::optional<double> value = field.Get(sampling);
    if (field.is_integer()) {
      std::optional<int> whole(value);
      in.Int(field.name, whole, static_cast<int>(field.low), static_cast<int>(field.high));
      value = whole;
    } else {
      in.Number(field.name, value, field.low, field.high);
    }
    if (value) field.Set(sampling, *value);
  }
}

void ReadSource(TableReader& in, ModelSettings& model) {
  for (const char* engine : {"runner", "server"}) {
    if (in.Has(engine) && (in.Has("source") || TraitsOf(model.engine).runs_profiles)) {
      in.Check(engine,
               Failure(Reason::kInvalidArgument,
                       "a model has only one of `source`, [model.runner] and [model.server]"));
    }
    if (in.Has(engine)) model.engine = engine;
    if (!in.listing() || model.engine == engine)
      in.Table(engine, [&](TableReader& part) { ReadProfileSection(part, engine, model.profile); });
  }
  if (!TraitsOf(model.engine).runs_profiles) {
    in.Require("source");
    in.Text("source", model.source);
    in.Text("mmproj", model.mmproj);
    if (in.listing()) return;
    if (!model.mmproj.empty())
      model.mmproj =
          IsOff(model.mmproj) ? std::string(kNoProjector) : in.Resolve(model.mmproj).string();
    model.source = WithHubPrefix(model.source, in.Resolve(""));
    in.Check("source", ParseReference(model.source).status());
    if (!IsHubReference(model.source)) model.source = in.Resolve(model.source);
    return;
  }
  if (!in.listing()) in.Text("source", model.source);
  for (const char* key : {"draft", "parked_memory", "kv_cache", "mmproj"})
    in.Check(key, Failure(Reason::kInvalidArgument, "`", key, "` is not for a vendor's program"));
  for (const char* key : {"slots", "pooling"}) {
    in.Check(key, Failure(Reason::kInvalidArgument, "`", key,
                          "` is not for a vendor's program: a runner takes one request at a "
                          "time, and a server has `concurrency`"));
  }
}

// The keys that suit any model, so that [stored_models] has them too.
void ReadResources(TableReader& in, ModelSettings& model) {
  in.List("devices", model.devices);
  in.Int("context", model.context, kMinContext, kMaxContext);
  in.Duration("idle_unload", model.idle_unload, absl::Milliseconds(10));
  in.Int("image_size", model.image_size, kMinImageSize, kMaxImageSize);
  if (in.listing() && TraitsOf(model.engine).runs_profiles) return;
  in.Int("slots", model.slots, 1, kMaxSlots);
  in.Choice("kv_cache", model.kv_cache, KvCacheTypes());
  in.Bool("draft", model.draft);
  in.Size("parked_memory", model.parked_memory, 0, kMaxMemory);
}

void ReadChatTemplate(TableReader& in, ModelSettings& model) {
  in.Path("chat_template", model.chat_template_file);
  if (!in.Has("chat_template")) return;
  const absl::StatusOr<std::string> text = ReadConfigText(model.chat_template_file);
  in.Check("chat_template", text.status());
  model.chat_template = text.value_or("");
}

void ReadRequestDefaults(TableReader& in, ModelSettings& model) {
  in.Table("sampling", [&](TableReader& part) { ReadSampling(part, model.sampling); });
  int max_tokens = model.sampling.max_tokens();
  in.Int("max_tokens", max_tokens, 1, kMaxContext);
  if (max_tokens > 0) model.sampling.set_max_tokens(max_tokens);
  in.Exact("system_prompt", model.system_prompt);
  in.Json("template_arguments", model.template_arguments);
  in.Bool("truncate", model.truncate);
}

}  // namespace

void ReadModel(TableReader& in, ModelSettings& model) {
  in.RecordOrigins(model.origins);
  in.Text("name", model.name);
  in.List("aliases", model.aliases, /*may_be_empty=*/true);
  ReadSource(in, model);
  ReadResources(in, model);
  in.List("fallback", model.fallback);
  in.Bool("on_demand", model.on_demand);
  in.Size("memory", model.memory, 1000, kMaxMemory);
  ReadRequestDefaults(in, model);
  ReadChatTemplate(in, model);
  in.List("reasoning_markers", model.reasoning_markers);
  in.Table("reply_format", [&](TableReader& part) { ReadReplyFormat(part, model.reply_format); });
  in.List("stop", model.stop);
  in.Bool("trim_role_markers", model.trim_role_markers);
  in.Choice("pooling", model.pooling, {"mean", "cls", "last"});
  in.Bool("decide_only", model.decide_only);
}

void ReadStoredModels(TableReader& in, ModelSettings& model) {
  in.RecordOrigins(model.origins);
  ReadResources(in, model);
}

}  // namespace drover
