#pragma once

// llama.cpp keeps a vision tower and its projector in a GGUF of their own, which it calls mmproj.

#include "model/model.h"

namespace ws {

struct Mmproj {
    Model model;                 ///< With GGUF's names, layout and keys
    std::vector<size_t> sources; ///< The positions of the weights that it was made of
    std::string note;            ///< Where llama.cpp always differs from transformers
};

/// Of an unpacked model with transformers' names, by the "mmproj" of its family's description. `matrixType` is F32, F16
/// or BF16. Refuses whatever is not known to carry over.
Mmproj mmprojOf(const Model& model, DType matrixType);

} // namespace ws
