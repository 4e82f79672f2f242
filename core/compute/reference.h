#pragma once

#include "compute/backend_ptr.h"

namespace ws {

/// Plain loops over the scalar references, which the other back ends are compared with.
BackendPtr referenceBackend();

} // namespace ws
