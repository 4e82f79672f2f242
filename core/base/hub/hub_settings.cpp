#include "base/hub/hub_settings.h"

#include "base/paths.h"
#include "base/system.h"
#include "base/text.h"

namespace ws {
namespace {

/// Replaces a leading ~, $NAME and ${NAME}, as huggingface_hub does. A variable that is not set stays as written.
std::string expandedPath(std::string path) {
    if (path == "~" || path.starts_with("~/")) {
        path.replace(0, 1, environmentVariable("HOME"));
    }
    for (size_t at = path.find('$'); at != std::string::npos; at = path.find('$', at)) {
        const size_t braces = path[at + 1] == '{' ? 1 : 0;
        const size_t first = at + 1 + braces;
        size_t end = first;
        while (std::isalnum(static_cast<unsigned char>(path[end])) != 0 || path[end] == '_') {
            ++end;
        }
        const std::optional<std::string> value = variableIfSet(path.substr(first, end - first).c_str());
        if (value && (braces == 0 || path[end] == '}')) {
            path.replace(at, end + braces - at, *value);
            at += value->size();
        } else {
            at = end;
        }
    }
    return path;
}

/// What lies below the first of these variables that is set.
fs::path placeByVariables(std::initializer_list<std::pair<const char*, const char*>> variables) {
    for (const auto& [variable, below] : variables) {
        if (const fs::path base = expandedPath(environmentVariable(variable)); !base.empty()) {
            return *below != 0 ? base / below : base;
        }
    }
    return {};
}

bool isSwitchedOn(const char* variable) {
    return isOneOf(lowerCase(environmentVariable(variable)), {"1", "on", "yes", "true"});
}

std::string hubToken() {
    std::string token = environmentVariable("HF_TOKEN");
    token = token.empty() ? environmentVariable("HUGGING_FACE_HUB_TOKEN") : token;
    const fs::path file = placeByVariables({{"HF_TOKEN_PATH", ""},
                                            {"HF_HOME", "token"},
                                            {"XDG_CACHE_HOME", "huggingface/token"},
                                            {"HOME", ".cache/huggingface/token"}});
    token = token.empty() && isFile(file) ? readTextFile(file) : token;
    std::erase_if(token, [](unsigned char letter) { return letter <= ' '; });
    return isSwitchedOn("HF_HUB_DISABLE_IMPLICIT_TOKEN") ? "" : token;
}

} // namespace

fs::path hubCacheFolder() {
    return placeByVariables({{"HF_HUB_CACHE", ""},
                             {"HUGGINGFACE_HUB_CACHE", ""},
                             {"HF_HOME", "hub"},
                             {"XDG_CACHE_HOME", "huggingface/hub"},
                             {"HOME", ".cache/huggingface/hub"}});
}

HubSettings HubSettings::read() {
    constexpr int64_t usualSeconds = 10;
    constexpr int64_t mostSeconds = 86'400;
    std::string endpoint = environmentVariable("HF_ENDPOINT");
    endpoint.erase(endpoint.find_last_not_of('/') + 1);
    const int64_t seconds = parseSize(environmentVariable("HF_HUB_DOWNLOAD_TIMEOUT")).value_or(0);
    return {endpoint.empty() ? "https://huggingface.co" : endpoint, hubToken(),
            seconds > 0 ? std::min(seconds, mostSeconds) : usualSeconds,
            isSwitchedOn("HF_HUB_OFFLINE") || isSwitchedOn("TRANSFORMERS_OFFLINE")};
}

} // namespace ws
