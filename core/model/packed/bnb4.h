#pragma once

// bitsandbytes saves a 4-bit weight as its codes under the weight's name, with `.absmax` (a scale for each
// block), `.quant_map` (the 16 levels) and `.quant_state.bitsandbytes__<type>` (JSON) beside it. Double
// quantization makes the scales bytes, and adds `.nested_absmax` and `.nested_quant_map` to decode them.

#include "compute/backend_ptr.h"
#include "model/model.h"

namespace ws {

struct Bnb4Settings {
    std::string type; ///< "nf4" or "fp4"
    int64_t blockSize;
    bool hasNestedScales;
    DType storage;

    /// bitsandbytes cannot load codes that end within an element of the storage type.
    bool fits(int64_t elements) const { return ceilDiv(elements, 2) % bytesOf(storage) == 0; }
};

/// Packs `weight`, which is unpacked, laid out as outputs by inputs, and fits.
void packAsBnb4(Weight& weight, const Bnb4Settings& settings, BackendPtr backend);

} // namespace ws
