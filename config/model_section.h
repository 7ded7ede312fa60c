// The sections of the config file that describe models.
#pragma once

#include "config/settings.h"
#include "config/table_reader.h"

namespace drover {

void ReadModel(TableReader& in, ModelSettings& model);         // [[model]]
void ReadStoredModels(TableReader& in, ModelSettings& model);  // [stored_models]

}  // namespace drover
