#pragma once

#include "compute/backend_ptr.h"

namespace ws {

/// Plain loops over the scalar references, for judging the other back ends.
BackendPtr referenceBackend();

} // namespace ws
