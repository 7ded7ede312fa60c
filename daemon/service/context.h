#pragma once

#include <atomic>
#include <memory>

#include "daemon/pool/pool.h"
#include "daemon/service/event_log.h"
#include "daemon/service/format_cache.h"
#include "daemon/service/metrics/metrics.h"
#include "daemon/service/shared_settings.h"
#include "lib/process/executor.h"

namespace drover {

// The shared objects that requests use. All of them outlive every request.
struct ServiceContext {
  TimedExecutor& loop;  // The event loop, which is the pool's thread.
  Executor& tasks;      // For parsing and rendering. Nothing that blocks may run here.
  Pool& pool;           // Use only on `loop`, except for the thread-safe methods of models().
  const SharedSettings& settings;
  FormatCache& formats;
  Metrics& metrics;
  const EventLog& events;
  // The size of the images that open requests hold.
  std::shared_ptr<std::atomic<uint64_t>> image_bytes = std::make_shared<std::atomic<uint64_t>>();
};

}  // namespace drover
