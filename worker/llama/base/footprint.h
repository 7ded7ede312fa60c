#pragma once

#include <filesystem>

#include "drover/wire/v1/one_off.pb.h"
#include "proto/wire.h"

namespace drover {

// Estimates a model's memory from its metadata. The file must have passed CheckGgufFile().
wire::Footprint FootprintOf(const std::filesystem::path& path);

}  // namespace drover
