#pragma once

#include "edit/pad/pad_step.h"

namespace ws {

/// The steps that padding a model starts from.
struct PadChoices {
    bool hasVocabulary = false;
    /// Makes its nested tensors dense, and pads their ragged dimension to the longest. Empty if it has none.
    std::optional<PadStep> ofNested{};

    PadStep first() const { return ofNested.value_or(hasVocabulary ? PadStep() : PadStep{.dimension = 0}); }
};

PadChoices padChoicesFor(const Model& model);

} // namespace ws
