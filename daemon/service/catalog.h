#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "config/settings.h"
#include "daemon/chat/format.h"
#include "daemon/supervisor/placed_models.h"

namespace drover {

// Finds models by name, and keeps each one's chat format. Safe on any thread.
class Catalog {
 public:
  explicit Catalog(const Settings& settings) : settings_(settings) {}

  // The name of the model that a request means: by name or source in any letter case, or the only
  // one if `wanted` is empty.
  absl::StatusOr<std::string> Resolve(std::string_view wanted) const;

  // `model` is a result of Resolve().
  const ModelSettings& SettingsOf(const std::string& model) const;

  // Slow the first time that it sees a description.
  std::shared_ptr<const ChatFormat> FormatOf(const std::string& model,
                                             const DescriptionPtr& description);

 private:
  const Settings& settings_;
  std::mutex mutex_;
  std::map<std::string, std::pair<DescriptionPtr, std::shared_ptr<const ChatFormat>>> formats_;
};

}  // namespace drover
