#pragma once

#include "architecture/architecture.h"
#include "model/model.h"

namespace ws {

/// Whose names the model's weights have now.
Naming namingOf(const Model& model);

/// The model's description, read with its config as it is now, or with the sizes that a GGUF or a params.json states.
/// Empty if its family has none.
std::optional<Architecture> architectureOf(const Model& model);

/// Gives each weight its part, and corrects the roles that the parts contradict.
void assignParts(Model& model);

} // namespace ws
