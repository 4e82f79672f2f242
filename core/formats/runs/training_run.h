#pragma once

#include "formats/checkpoint.h"

namespace ws {

/// Joins the ranks that DeepSpeed or FSDP saved, without reading their values. `path` is the run's folder, one step's,
/// or a file of the model's that holds only a rank's share. Empty for anything else.
std::optional<Checkpoint> openTrainingRun(Job& job, const fs::path& path);

} // namespace ws
