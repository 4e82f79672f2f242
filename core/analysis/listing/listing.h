#pragma once

// Other ways to list an opened model. These lists are only displayed, and never exported.

#include "model/model.h"

namespace ws {

/// Every tensor as its file holds it: a packed weight becomes its codes, scales and other parts.
ModelPtr asStored(const Model& model);

/// `listing` with the weights that it shares with `source` replaced by those of `edited`, under the same names.
ModelPtr withEdits(const Model& listing, const Model& source, const Model& edited);

} // namespace ws
