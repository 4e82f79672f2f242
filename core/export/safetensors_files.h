#pragma once

#include "export/plan.h"

namespace ws {

/// The file's own metadata, with the keys that say how it is to be read.
std::map<std::string, std::string> metadataFor(const ExportPlan& plan);

/// Fills in the plan's files and placements. Several shards get an index among its side files.
void layOutSafetensorsFiles(ExportPlan& plan, std::string_view stem, int64_t shardBytes);

} // namespace ws
