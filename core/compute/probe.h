#pragma once

#include "compute/backend.h"

namespace ws {

/// Whether a back end encodes awkward values of every input type to the scalar reference's bytes.
bool agreesWithReference(const Backend& backend);

} // namespace ws
