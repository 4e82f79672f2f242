#pragma once

#include "formats/checkpoint.h"

namespace ws {

bool isOnnx(std::string_view firstBytes);

/// Lists the graph's constants, with its quantized weights decoded. Those that its operators use as weights are the
/// parameters.
void readOnnx(Job& job, const InputFilePtr& file, Checkpoint& checkpoint);

} // namespace ws
