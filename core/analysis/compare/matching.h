#pragma once

#include "model/model.h"

namespace ws {

/// For each weight of `after`, the weight of `before` that corresponds to it. Names match whatever wrappers such as
/// "module." they carry, and with or without the prefix of the model inside its head.
std::vector<std::optional<size_t>> matchWeights(const Model& before, const Model& after);

} // namespace ws
