#pragma once

#include "model/model.h"

namespace ws {

/// Sets `tiedTo` on weights that share their storage, and on copies that the config ties on loading.
void markTies(Model& model);

} // namespace ws
