#pragma once

// The libraries that write model folders. An exported folder is for the one that wrote its source.

#include "export/loading.h"

namespace ws {

struct ModelLibrary {
    std::string_view name; ///< Empty for a folder of no known library
    /// Whether a folder with these side files and this config.json is one of its own.
    bool (*recognises)(const Container& container, const Json& config);
    std::string_view weightsStem; ///< What its weight files are named
    bool readsShards;
    /// Adapts the config to the weights that the recipe packed. Fails if the library cannot load them.
    void (*preparePacked)(Model& model, std::string_view library);
    std::vector<LoadingLine> (*loadingLines)(const Model& model, const fs::path& output);
};

const ModelLibrary& libraryOf(const Model& model);

} // namespace ws
