#pragma once

// Ollama keeps a manifest for each model, at manifests/HOST/OWNER/NAME/TAG. Its layers are files in blobs/, named by
// their digests.

#include "formats/checkpoint.h"
#include "formats/stores/stores.h"

namespace ws {

inline constexpr std::string_view ollamaStore = "Ollama";

std::vector<LocalModel> listOllamaModels();

/// As `ollama list` has it. Empty for a path that is no manifest's.
std::string ollamaNameOf(const fs::path& manifest);
/// Ollama ignores case, and takes a name without a tag for the latest.
bool isOllamaName(const std::string& typed, const std::string& name);

bool isOllamaManifest(const fs::path& path);
/// The file of its weights. Warns of layers that change the model and are not read.
fs::path weightsOfManifest(const fs::path& manifest, Container& container);

} // namespace ws
