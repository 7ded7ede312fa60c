#pragma once

#include <string_view>

#include "worker/import/json_file.h"

namespace drover {

// What to use instead of a model that cannot be imported, given its config.json. Recommends a GGUF
// only for a kind of model that Drover can serve from one.
std::string_view AdviceFor(const Json& config);

}  // namespace drover
