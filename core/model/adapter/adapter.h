#pragma once

#include "model/model.h"

namespace ws {

/// Recognises a PEFT adapter by its config or its names, and marks which of its weights train.
void identifyAdapter(Job& job, Model& model);

/// The weights that PEFT holds once it has loaded `adapter` onto `base`, for listing and counting. The adapter's own
/// keep their ids.
ModelPtr withBase(const Model& adapter, const Model& base);

} // namespace ws
