#pragma once

// What a recipe does, besides its steps, when its target is a GGUF.

#include "edit/steps.h"

namespace ws {

/// Whether the model has GGUF's names, layout and keys: it was opened from one, or made into one.
bool isInGgufLayout(const Model& model);

/// Fails unless a model of another format has the settings that a GGUF is made from.
void requireGgufSource(const Model& source);

/// After a cast: llama.cpp needs norms, biases and the like in the type that they had.
void undoCastsOfSmallTensors(Draft& draft, const std::vector<Weight>& before);

/// Before `fitToGguf`: moves the vision tower into a model of its own. Null if there is none, or it cannot be
/// translated, and then `losses` says why. `quantization` may be null.
ModelPtr splitOffMmproj(Draft& draft, const QuantizeStep* quantization, std::vector<std::string>& losses);

/// After all steps but quantization: gives the model GGUF's names, layout and keys, and edits those keys.
void fitToGguf(Draft& draft, const Model& source, const std::vector<MetadataStep>& metadataSteps,
               std::vector<std::string>& losses);

/// Last of all: has the quantized weights that no step decoded written as the source holds them.
void keepGgmlBlocks(Draft& draft, const Model& source);

} // namespace ws
