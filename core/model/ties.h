#pragma once

#include "model/model.h"

namespace ws {

/// Sets `tiedTo` on weights that share their storage, and on copies that loading the model would tie.
void markTies(Job& job, Model& model);

/// The safetensors metadata key that says which weights were tied before an export wrote them twice.
inline constexpr const char* tiesMetadataKey = "weightscope.ties";

} // namespace ws
