#pragma once

#include "base/json.h"
#include "model/model.h"

namespace ws {

/// The role that a tensor has by itself: by what its file says, else by its name.
Role roleOf(const StoredTensor& tensor);

/// Corrects the roles that only the whole model and its config can tell.
void refineRoles(Model& model, const Json& config);

/// Sets the model's type and architecture, and marks its Conv1D weights.
void identifyArchitecture(Model& model, const Json& config);

} // namespace ws
