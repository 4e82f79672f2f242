#pragma once

// The configs of models in the formats that have none. They leave out what the tensors tell: the class, the tie and
// the type.

#include "architecture/architecture.h"
#include "model/translation/translation.h"

namespace ws {

Architecture describeGguf(Job& job, const Model& model);
Architecture describeMeta(const Model& model, Translation& translation);

} // namespace ws
