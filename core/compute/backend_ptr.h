#pragma once

// Only declares the pointer type, so that the kernels' headers reach only those who call them.

#include <memory>

namespace ws {

class Backend;
using BackendPtr = std::shared_ptr<const Backend>;

BackendPtr cpuBackend();

} // namespace ws
