#pragma once

#include "formats/pytorch/pickle.h"

namespace ws {

/// Pickles again a value that cannot hold a tensor and that `weights_only` loads as it is: a number, text, bytes, a
/// set, a torch.Size and the like. Only names from this function's own list are written. Empty for anything else.
std::optional<std::string> repickledAtom(const PickleValue& value);

/// The same for a dictionary's key, which may be a tuple.
std::optional<std::string> repickledKey(const PickleValue& value);

/// A NumPy scalar as the Python number of the same value.
std::optional<std::string> repickledNumpyScalar(const PickleValue& value);

} // namespace ws
