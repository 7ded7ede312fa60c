#pragma once

#include <map>
#include <memory>

#include "daemon/chat/prompt/format.h"
#include "daemon/supervisor/model_assignment.h"
#include "lib/process/mutex.h"

namespace drover {

// Keeps each model's parsed and analyzed chat template. Safe on any thread.
class FormatCache {
 public:
  // Slow the first time for each pair of pointers, since it parses and test-renders the template.
  std::shared_ptr<const ChatFormat> Get(const ModelSettingsPtr& model,
                                        const DescriptionPtr& description);

 private:
  struct Known {
    ModelSettingsPtr model;
    DescriptionPtr description;
    std::shared_ptr<const ChatFormat> format;
  };

  Mutex mutex_;
  std::map<std::string, Known> formats_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace drover
