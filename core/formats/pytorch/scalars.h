#pragma once

#include "base/json.h"
#include "formats/pytorch/pickle.h"

namespace ws {

/// A pickled value that has no parts worth a path of their own, as a number, a boolean, null or UTF-8 text.
/// Empty for containers, tensors and objects with attributes.
std::optional<Json> scalarOf(const PickleValue& value);

/// Valid UTF-8, which ends in "…" if the text was longer than `bytes`.
std::string shortened(std::string_view text, size_t bytes);

} // namespace ws
