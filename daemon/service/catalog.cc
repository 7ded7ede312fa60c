#include "daemon/service/catalog.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "lib/errors/failure.h"
#include "lib/text/display.h"

namespace drover {

absl::StatusOr<std::string> Catalog::Resolve(std::string_view wanted) const {
  const std::shared_ptr<const Settings> current = settings();
  const std::vector<ModelSettings>& models = current->models;
  if (wanted.empty() && models.size() == 1) return models[0].name;
  for (const auto field : {&ModelSettings::name, &ModelSettings::source}) {
    for (const ModelSettings& model : models) {
      if (absl::EqualsIgnoreCase(model.*field, wanted)) return model.name;
    }
  }
  const std::string names = absl::StrJoin(
      models, ", ", [](std::string* out, const ModelSettings& model) { *out += model.name; });
  if (wanted.empty())
    return WithParam(
        Failure(Reason::kInvalidArgument, "the request must name a model: one of ", names),
        "model");
  return WithParam(Failure(Reason::kModelNotFound, "there is no model named ", Quoted(wanted),
                           "; the models are ", names),
                   "model");
}

std::shared_ptr<const Settings> Catalog::settings() const {
  const std::scoped_lock lock(settings_mutex_);
  return settings_;
}

void Catalog::Replace(const Settings& settings) {
  const std::scoped_lock lock(settings_mutex_);
  settings_ = std::make_shared<const Settings>(settings);
}

std::shared_ptr<const ChatFormat> Catalog::FormatOf(
    const std::shared_ptr<const ModelSettings>& model, const DescriptionPtr& description) {
  const std::scoped_lock lock(formats_mutex_);
  auto& [known_model, known, format] = formats_[model->name];
  if (known != description || known_model != model) {
    known = description;
    known_model = model;
    const ModelSettings& settings = *model;
    wire::ModelDescription described = *description;
    if (!settings.chat_template.empty()) described.set_chat_template(settings.chat_template);
    std::optional<ReasoningMarkers> markers;
    if (!settings.reasoning_markers.empty())
      markers = {settings.reasoning_markers[0], settings.reasoning_markers[1]};
    format = std::make_shared<const ChatFormat>(described, markers);
  }
  return format;
}

}  // namespace drover
