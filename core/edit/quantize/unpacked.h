#pragma once

// What every runtime needs of the weights that stay plain floats.

#include "edit/draft.h"

namespace ws {

/// No runtime computes with float8 that has no scales, so such parameters get the model's type.
void widenFloat8(Draft& draft);

std::string nonFiniteError(const Weight& weight);

/// Makes the preview and the export fail if a float weight holds NaN or infinity.
void requireFiniteValues(Draft& draft, const Weight& weight);

} // namespace ws
