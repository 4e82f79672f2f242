#pragma once

// transformers holds a layer's experts stacked, but reads packed ones only as a tensor for each.

#include "model/model.h"

namespace ws {

/// Whether it is a matrix, or a stack of them, of the main model's routed experts.
bool isExpertMatrix(const Weight& weight);

/// Replaces each stack by a matrix for each expert, if the family's description says that transformers reads those.
/// The stack stays in its position as a dropped `Role::Part`. Tells whether there was one.
bool splitExperts(Model& model);

/// The opposite, for a family whose separate experts transformers reads only from a quantized model.
void stackExperts(Model& model);

} // namespace ws
