#include "formats/stores/stores.h"

#include "base/hub/repository.h"
#include "base/paths.h"
#include "formats/folder_names.h"
#include "formats/stores/hub_cache.h"
#include "formats/stores/lm_studio.h"
#include "formats/stores/ollama.h"

namespace ws {

std::vector<LocalModel> listLocalModels() {
    std::vector<LocalModel> models = listCachedModels(hubCacheFolder());
    std::ranges::move(listOllamaModels(), std::back_inserter(models));
    std::ranges::move(listLmStudioModels(), std::back_inserter(models));
    return models;
}

fs::path locateModel(const fs::path& given) {
    if (isTaken(given) || isHubAddress(given) || given.is_absolute()) {
        return given;
    }
    const std::string name = given.string();
    const std::vector<LocalModel> models = listLocalModels();
    for (const LocalModel& model : models) {
        if (model.name == name || (model.store == ollamaStore && isOllamaName(name, model.name))) {
            return model.path;
        }
    }
    if (contains(name, ":") && !contains(name, "://")) {
        failAt(given, "there is no such file, and no such model in Ollama's store; `weightscope models` lists them.");
    }
    explainAbsenceFromCache(given, models);
    return given;
}

std::string modelTitle(const fs::path& path) {
    if (isHubAddress(path)) {
        return path.string();
    }
    fs::path named = fs::absolute(path).lexically_normal();
    const std::string leaf = named.filename().string();
    if (leaf.empty() || isStandardWeightsName(leaf) || isAdapterWeightsName(leaf) ||
        isOneOf(leaf, {configFileName, pipelineIndexFileName, stageListFileName})) {
        named = named.parent_path();
    }
    for (const std::string& name : {cachedRepositoryName(named.parent_path().parent_path()), ollamaNameOf(named)}) {
        if (!name.empty()) {
            return name;
        }
    }
    return named.filename().string();
}

std::string withHubName(const std::string& message) {
    const size_t end = message.find(": ");
    const fs::path start = message.substr(0, end);
    const bool isSnapshot = start.is_absolute() && start.parent_path().filename() == "snapshots" &&
                            !cachedRepositoryName(start.parent_path().parent_path()).empty();
    return end != std::string::npos && isSnapshot ? modelTitle(start) + message.substr(end) : message;
}

} // namespace ws
