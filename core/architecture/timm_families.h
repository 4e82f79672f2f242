#pragma once

// timm's configs have no `model_type`. Its models are described in timm/, for the engine alone.

#include "architecture/family.h"

namespace ws {

const std::vector<Family>& timmFamilies();

} // namespace ws
