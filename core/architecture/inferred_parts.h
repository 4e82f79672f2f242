#pragma once

// Parts from the names that transformers, timm, diffusers, Meta and GGUF use, for tensors that no description has.

#include "architecture/part.h"
#include "architecture/role.h"

namespace ws {

/// The component that a name suggests. It holds only in a model that also has a language model.
Component inferComponent(std::string_view name);

/// Whether the name is one that only a language model among towers would have.
bool suggestsLanguageModel(std::string_view name);

/// Without its component. `experts` is the number of routed ones that the config states, or 0.
Part inferPart(const std::string& name, const Shape& shape, Role role, int64_t experts);

} // namespace ws
