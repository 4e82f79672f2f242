#pragma once

#include "compute/backend.h"
#include "model/model.h"

namespace ws {

/// A model while steps describe their edits to it. No values are read meanwhile.
struct Draft {
    Model model;
    BackendPtr backend;
    std::vector<std::string> warnings{};
    std::vector<std::string> notes{};
    /// The names of weights that were packed in the source and are decoded now.
    std::vector<std::string> decoded{};

    /// Makes a packed or encoded weight a plain one of its runtime's type, or of `dtype`, laid out as the unpacked
    /// model has it.
    void unpack(Weight& weight, std::optional<DType> dtype = std::nullopt);
};

} // namespace ws
