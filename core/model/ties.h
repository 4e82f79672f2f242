#pragma once

#include "model/model.h"

namespace ws {

/// Sets `tiedTo` on weights that share their storage, and on copies that loading the model would tie.
void markTies(Job& job, Model& model);

/// Ties them if samples of their values agree. transformers, too, leaves two stored tensors untied if their values
/// differ, whatever the config says.
void tieIfCopy(Job& job, Model& model, Weight& copy, const Weight* owner);

/// The safetensors metadata key that says which weights were tied before an export wrote them twice.
inline constexpr const char* tiesMetadataKey = "weightscope.ties";

} // namespace ws
