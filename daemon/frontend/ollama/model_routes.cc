// /api/tags, /api/ps and /api/show.
#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "daemon/frontend/ollama/line_writer.h"
#include "daemon/frontend/ollama/routes.h"
#include "lib/download/files.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"

namespace drover {
namespace {

using ModelList = std::vector<DescribedModel>;

std::string ArchitectureOf(const DescribedModel& one) {
  return one.model.architecture().empty() ? one.status.footprint.architecture()
                                          : one.model.architecture();
}

OrderedJson DetailsJson(const DescribedModel& one) {
  const wire::Footprint& file = one.status.footprint;
  return {{"parent_model", ""},
          {"format", file.weight_bytes() > 0 ? "gguf" : ""},
          {"family", ArchitectureOf(one)},
          {"families", OrderedJson::array({ArchitectureOf(one)})},
          {"parameter_size", file.parameters() == 0 ? "" : FormatParameters(file.parameters())},
          {"quantization_level", file.quantization()}};
}

OrderedJson CapabilitiesJson(const v1::Model& model) {
  OrderedJson list = OrderedJson::array();
  const auto has = [&](v1::Capability capability) {
    return std::ranges::count(model.capabilities(), capability) > 0;
  };
  if (has(v1::CAPABILITY_GENERATE) || has(v1::CAPABILITY_CHAT)) list.push_back("completion");
  if (has(v1::CAPABILITY_VISION)) list.push_back("vision");
  if (has(v1::CAPABILITY_TOOLS)) list.push_back("tools");
  if (has(v1::CAPABILITY_REASONING)) list.push_back("thinking");
  if (has(v1::CAPABILITY_EMBED)) list.push_back("embedding");
  return list;
}

std::string ModifiedAt(const DescribedModel& one) {
  return OllamaTime(absl::FromUnixSeconds(one.status.footprint.modified()));
}

// Clients expect every name to have a tag, and every model a digest, even one that has no file.
OrderedJson ListedJson(const DescribedModel& one) {
  const std::string& name = one.model.name();
  const std::string tagged = absl::StrContains(name, ':') ? name : name + ":latest";
  const std::string& digest = one.status.footprint.digest();
  return {{"name", tagged},
          {"model", tagged},
          {"digest", digest.empty() ? Sha256(name) : digest},
          {"details", DetailsJson(one)}};
}

std::string ShowJson(const DescribedModel& one) {
  const std::string architecture = ArchitectureOf(one);
  OrderedJson info = {{"general.architecture", architecture},
                      {"general.basename", one.model.name()},
                      {"general.parameter_count", one.status.footprint.parameters()},
                      {architecture + ".context_length", one.model.context_size()}};
  if (one.model.dimensions() > 0) info[architecture + ".embedding_length"] = one.model.dimensions();
  std::string chat_template = one.status.settings->chat_template;
  if (chat_template.empty() && one.status.description)
    chat_template = one.status.description->chat_template();
  return Dump({{"template", chat_template},
               {"parameters", absl::StrCat("num_ctx ", one.model.context_size())},
               {"details", DetailsJson(one)},
               {"model_info", info},
               {"capabilities", CapabilitiesJson(one.model)},
               {"modified_at", ModifiedAt(one)}});
}

CancelHandle LoadAndDescribe(const ServiceContext& service, const RequestHead& head,
                             const Done<DescribedModel>& done) {
  return LoadModel(service, head, [service, done](const absl::StatusOr<std::string>& name) {
    if (!name.ok()) return done(name.status());
    DescribeModel(service, *name, done);
  });
}

}  // namespace

absl::Status ServeOllamaTags(RouteContext& call) {
  DescribeModels(call.service(), call.AnswerWith<ModelList>([](const ModelList& list) {
    OrderedJson models = OrderedJson::array();
    for (const DescribedModel& one : list) {
      OrderedJson& out = models.emplace_back(ListedJson(one));
      out.update({{"modified_at", ModifiedAt(one)},
                  {"size", one.status.footprint.weight_bytes() +
                               one.status.footprint.projector().weight_bytes()}});
      if (one.status.description) out["capabilities"] = CapabilitiesJson(one.model);
    }
    return Dump({{"models", models}});
  }));
  return absl::OkStatus();
}

absl::Status ServeOllamaPs(RouteContext& call) {
  DescribeModels(call.service(), call.AnswerWith<ModelList>([](const ModelList& list) {
    constexpr absl::Duration kNever = absl::Hours(24 * 365 * 100);
    OrderedJson models = OrderedJson::array();
    for (const DescribedModel& one : list) {
      if (one.status.state != v1::MODEL_STATE_READY) continue;
      models.emplace_back(ListedJson(one))
          .update(
              {{"size", one.status.memory_bytes},
               {"size_vram", one.status.accelerator_bytes},
               {"expires_at", OllamaTime(absl::Now() + std::min(one.status.unloads_in, kNever))},
               {"context_length", one.model.context_size()}});
    }
    return Dump({{"models", models}});
  }));
  return absl::OkStatus();
}

// What a vendor's model can do is known only once it has been loaded, so this may load it.
absl::Status ServeOllamaShow(RouteContext& call) {
  RequestHead head = call.Head();
  if (head.model.empty()) head.model = call.body()["name"].Text();
  RETURN_IF_ERROR(call.error());
  ASSIGN_OR_RETURN(std::string name, call.ResolveModel(head, Work::kLoad));
  DescribeModel(call.service(), std::move(name),
                [service = call.service(), head, responder = call.responder(),
                 answer = call.AnswerWith<DescribedModel>(&ShowJson)](
                    const absl::StatusOr<DescribedModel>& known) {
                  if (!known.ok() || known->status.description) return answer(known);
                  responder.OnDisconnect(LoadAndDescribe(service, head, answer));
                });
  return absl::OkStatus();
}

}  // namespace drover
