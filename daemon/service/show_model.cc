// A model's facts and effective settings.
#include "config/sampling.h"
#include "config/toml_file.h"
#include "daemon/service/inference.h"
#include "daemon/service/model_defaults.h"
#include "daemon/service/resolve_model.h"

namespace drover {
namespace {

// Fills in a setting that the config leaves open, but that has a value all the same.
void FillIn(const ModelStatus& status, v1::Setting& setting) {
  if (setting.key() == "context" && status.context > 0)
    setting.set_value(absl::StrCat(status.context));
  if (setting.key() == "on_demand") setting.set_value(status.pinned ? "false" : "true");
  if (!status.description || status.description->output() != wire::OUTPUT_UNSPECIFIED) return;
  for (const SamplingField& field : SamplingFields()) {
    if (setting.key() != absl::StrCat("sampling.", field.name) || !setting.value().empty())
      continue;
    const std::optional<double> makers = RecommendedValue(field, *status.description);
    setting.set_value(absl::StrCat(makers.value_or(field.default_value)));
    if (makers) setting.set_origin("model");
  }
}

v1::ShowModelResponse Shown(const DescribedModel& one) {
  v1::ShowModelResponse response;
  *response.mutable_model() = one.model;
  const wire::Footprint& file = one.status.footprint;
  response.set_parameters(file.parameters());
  response.set_quantization(file.quantization());
  response.set_size_bytes(file.weight_bytes() + file.projector().weight_bytes());
  response.set_trained_context(file.trained_context());
  const ModelSettings& settings = *one.status.settings;
  for (v1::Setting& setting : ListSettings(settings)) {
    FillIn(one.status, setting);
    // A vendor's command and environment may hold secrets.
    if (!setting.value().empty() && !setting.key().starts_with(settings.engine + "."))
      *response.add_settings() = std::move(setting);
  }
  return response;
}

}  // namespace

void ShowModel(const ServiceContext& service, const std::string& model,
               const Done<v1::ShowModelResponse>& done) {
  const absl::StatusOr<std::string> name = ResolveModel(service, model);
  if (!name.ok()) return done(name.status());
  DescribeModel(service, *name, [done](const absl::StatusOr<DescribedModel>& one) {
    if (!one.ok()) return done(one.status());
    done(Shown(*one));
  });
}

}  // namespace drover
