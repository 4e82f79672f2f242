#include "formats/hub_cache.h"

#include "base/system.h"
#include "formats/folder_names.h"

#include <algorithm>

namespace ws {
namespace {

constexpr std::string_view repositoryPrefix = "models--";

/// "org/name" for "models--org--name", and empty for any other folder.
std::string repositoryName(const fs::path& repository) {
    std::string name = repository.filename().string();
    if (!name.starts_with(repositoryPrefix)) {
        return "";
    }
    name.erase(0, repositoryPrefix.size());
    const size_t separator = name.find("--");
    return separator == std::string::npos ? name : name.replace(separator, 2, "/");
}

bool hasWeights(const fs::path& folder) {
    std::error_code unreadable;
    const fs::directory_iterator entries(folder, unreadable);
    return std::any_of(fs::begin(entries), fs::end(entries), [](const fs::directory_entry& entry) {
        return isStandardWeightsName(entry.path().filename().string());
    });
}

} // namespace

fs::path hubCacheFolder() {
    for (const auto& [variable, below] :
         {std::pair{"HF_HUB_CACHE", ""}, {"HF_HOME", "hub"}, {"XDG_CACHE_HOME", "huggingface/hub"}}) {
        if (const fs::path base = environmentVariable(variable); !base.empty()) {
            return base / below;
        }
    }
    return fs::path(environmentVariable("HOME")) / ".cache/huggingface/hub";
}

std::vector<CachedModel> listCachedModels(const fs::path& cache) {
    std::vector<CachedModel> models;
    std::error_code unreadable;
    for (const auto& entry : fs::directory_iterator(cache, unreadable)) {
        const std::string reference = readSystemFile(entry.path() / "refs/main");
        const std::string commit = reference.substr(0, reference.find_first_not_of("0123456789abcdef"));
        CachedModel model{repositoryName(entry.path()), entry.path() / "snapshots" / commit};
        if (!model.name.empty() && !commit.empty() && hasWeights(model.folder)) {
            models.push_back(std::move(model));
        }
    }
    std::ranges::sort(models, {}, &CachedModel::name);
    return models;
}

std::string modelTitle(const fs::path& path) {
    fs::path named = fs::absolute(path).lexically_normal();
    if (!named.has_filename() || isStandardWeightsName(named.filename().string()) ||
        named.filename() == configFileName) {
        named = named.parent_path();
    }
    const std::string repository = repositoryName(named.parent_path().parent_path());
    return repository.empty() ? named.filename().string() : repository;
}

} // namespace ws
