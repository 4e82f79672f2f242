#pragma once

#include "compute/backend_ptr.h"
#include "compute/module_api.h"

#include <future>
#include <memory>
#include <string>

namespace ws {

/// Where encoding runs. Every back end gives the bytes of the scalar reference. Thread-safe.
class Backend {
public:
    virtual ~Backend() = default;

    /// "cpu" or "cuda:0"
    virtual std::string device() const = 0;

    /// The chunk's memory must live until `get()` returns, and its outputs are filled by then.
    virtual std::future<void> encodeNf4(const WsNf4Chunk& chunk) const = 0;
};

/// One device of a loaded module.
BackendPtr moduleBackend(const WsComputeModule& module, int device);

} // namespace ws
