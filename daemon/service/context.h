#pragma once

#include "daemon/pool/pool.h"
#include "daemon/service/format_cache.h"
#include "daemon/service/metrics/metrics.h"
#include "daemon/service/shared_settings.h"
#include "lib/process/executor.h"

namespace drover {

// What requests run on. All of it outlives them.
struct ServiceContext {
  Executor& loop;   // The pool's thread.
  Executor& tasks;  // For parsing and rendering. Nothing that waits may run here.
  Pool& pool;       // Only on `loop`, but for the model registry's Resolve() and Configured().
  const SharedSettings& settings;
  FormatCache& formats;
  Metrics& metrics;
};

}  // namespace drover
