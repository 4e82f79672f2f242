#pragma once

#include "model/model.h"

namespace ws {

/// If the checkpoint is what one rank of a distributed run holds, puts its counts in doubt. Where an export would pass
/// for the whole model, also gives the container its `exportRefusal`.
void noteShareOfRank(Model& model);

} // namespace ws
