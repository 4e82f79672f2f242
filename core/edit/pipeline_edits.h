#pragma once

// Edits of a pipeline whose weights all lie in components, each with a config of its own.

#include "edit/recipe.h"

namespace ws {

/// Quantizes each component by itself, and refuses the steps that would have to rewrite a component's sizes.
void describeInPipeline(Draft& draft, const Step& step);

/// For the components in which a step has packed or decoded a weight.
void updateComponentConfigs(Model& pipeline, const Model& source);

} // namespace ws
