#pragma once

#include "architecture/family.h"
#include "formats/checkpoint.h"

namespace ws {

/// The family of a GGUF's architecture, or the variant of it that a key marks, such as one with experts.
const Family& ggufFamilyOf(const Container& container);

/// A GGUF numbers the layers that predict further tokens after the others. INT64_MAX if it has none.
int64_t firstGgufDraftLayer(const Container& container);

} // namespace ws
