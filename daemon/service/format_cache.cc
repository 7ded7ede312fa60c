#include "daemon/service/format_cache.h"

namespace drover {

std::shared_ptr<const ChatFormat> FormatCache::Get(const ModelSettingsPtr& model,
                                                   const DescriptionPtr& description) {
  const MutexLock lock(mutex_);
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
