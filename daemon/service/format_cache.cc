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
    if (!settings.chat_template.empty()) {
      described.set_chat_template(settings.chat_template);
      described.clear_tool_template();
    }
    v1::ReplyFormat corrections;
    if (!settings.reasoning_markers.empty()) {
      corrections.set_reasoning_open(settings.reasoning_markers[0]);
      corrections.set_reasoning_close(settings.reasoning_markers[1]);
    }
    corrections.MergeFrom(settings.reply_format);
    format = std::make_shared<const ChatFormat>(described, corrections);
  }
  return format;
}

}  // namespace drover
