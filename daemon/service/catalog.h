#pragma once

#include <map>
#include <memory>
#include <mutex>
#include "config/settings.h"
#include "daemon/chat/prompt/format.h"
#include "daemon/supervisor/placed_models.h"

namespace drover {

// The settings in force: finds models by name, and keeps each one's chat format. Safe on any
// thread.
class Catalog {
 public:
  explicit Catalog(const Settings& settings) { Replace(settings); }

  std::shared_ptr<const Settings> settings() const;
  void Replace(const Settings& settings);

  // The name of the model that a request means: by name or source in any letter case, or the only
  // one if `wanted` is empty.
  absl::StatusOr<std::string> Resolve(std::string_view wanted) const;

  // Slow the first time that it sees these two.
  std::shared_ptr<const ChatFormat> FormatOf(const std::shared_ptr<const ModelSettings>& model,
                                             const DescriptionPtr& description);

 private:
  struct Known {
    std::shared_ptr<const ModelSettings> model;
    DescriptionPtr description;
    std::shared_ptr<const ChatFormat> format;
  };

  mutable std::mutex settings_mutex_;
  std::shared_ptr<const Settings> settings_;
  std::mutex formats_mutex_;
  std::map<std::string, Known> formats_;
};

}  // namespace drover
