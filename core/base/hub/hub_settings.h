#pragma once

// The settings that huggingface_hub takes from the environment.

#include "base/file.h"

namespace ws {

/// Where downloads are kept.
fs::path hubCacheFolder();

struct HubSettings {
    std::string endpoint; ///< Without a slash at the end
    std::string token;    ///< Empty for none
    int64_t stallSeconds;
    bool isOffline;

    static HubSettings read();
};

} // namespace ws
