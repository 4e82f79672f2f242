#include "formats/hub_cache.h"

#include "base/error.h"
#include "base/system.h"
#include "base/text.h"
#include "formats/folder_names.h"
#include "hardware/system_files.h"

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

/// An index, or a trainer's settings, may have been downloaded without the weights.
bool holdsWeightFiles(const fs::path& snapshot) {
    std::error_code unreadable;
    const fs::directory_iterator entries(snapshot, unreadable);
    return std::any_of(fs::begin(entries), fs::end(entries), [](const fs::directory_entry& entry) {
        const std::string name = entry.path().filename().string();
        return looksLikeWeights(name) && !isIndexName(name) && name != "training_args.bin";
    });
}

/// Empty if there is none.
fs::path newestSnapshotWithWeights(const fs::path& repository) {
    std::error_code unreadable;
    std::pair<fs::file_time_type, fs::path> newest{fs::file_time_type::min(), {}};
    for (const auto& entry : fs::directory_iterator(repository / "snapshots", unreadable)) {
        if (holdsWeightFiles(entry.path())) {
            newest = std::max(newest, {entry.last_write_time(unreadable), entry.path()});
        }
    }
    return newest.second;
}

/// The snapshot of the main branch or, for a model that was downloaded by commit, the newest.
fs::path snapshotOf(const fs::path& repository) {
    const std::string reference = readSmallFile(repository / "refs/main");
    const std::string commit = reference.substr(0, reference.find_first_not_of("0123456789abcdef"));
    return commit.empty() ? newestSnapshotWithWeights(repository) : repository / "snapshots" / commit;
}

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

} // namespace

fs::path hubCacheFolder() {
    for (const auto& [variable, below] : {std::pair{"HF_HUB_CACHE", ""},
                                          {"HUGGINGFACE_HUB_CACHE", ""},
                                          {"HF_HOME", "hub"},
                                          {"XDG_CACHE_HOME", "huggingface/hub"}}) {
        if (const fs::path base = expandedPath(environmentVariable(variable)); !base.empty()) {
            return base / below;
        }
    }
    return fs::path(environmentVariable("HOME")) / ".cache/huggingface/hub";
}

std::vector<CachedModel> listCachedModels(const fs::path& cache) {
    std::vector<CachedModel> models;
    std::error_code unreadable;
    for (const auto& entry : fs::directory_iterator(cache, unreadable)) {
        CachedModel model{repositoryName(entry.path()), snapshotOf(entry.path())};
        if (!model.name.empty() && holdsWeightFiles(model.folder)) {
            models.push_back(std::move(model));
        }
    }
    std::ranges::sort(models, {}, &CachedModel::name);
    return models;
}

fs::path cachedFolderOf(const fs::path& name) {
    const fs::path cache = hubCacheFolder();
    const std::vector<CachedModel> models = listCachedModels(cache);
    if (const auto found = std::ranges::find(models, name.string(), &CachedModel::name); found != models.end()) {
        return found->folder;
    }
    // Another revision may have other weights than main, so it is not opened unasked.
    const fs::path repository = cache / (std::string(repositoryPrefix) + join(split(name.string(), '/'), "--"));
    if (const fs::path other = newestSnapshotWithWeights(repository); !other.empty()) {
        failAt(name,
               "the weights of its main revision are not downloaded, only those of revision {}; download them, or open "
               "{}.",
               other.filename().string(), other.string());
    }
    // transformers still takes the oldest models without their owner, as in "bert-base-uncased".
    for (const CachedModel& model : models) {
        if (fs::path(model.name).filename() == name) {
            failAt(name, "there is no such file; for the downloaded model of that name, write {}.", model.name);
        }
    }
    std::error_code unreadable;
    if (name.is_relative() && std::ranges::count(name.string(), '/') == 1 &&
        !fs::exists(name.parent_path(), unreadable)) {
        failAt(name, "there is no such file, and no such model with weights in {}; check the path, or download it.",
               cache.string());
    }
    return name;
}

std::string modelTitle(const fs::path& path) {
    fs::path named = fs::absolute(path).lexically_normal();
    if (!named.has_filename() || isStandardWeightsName(named.filename().string()) ||
        isAdapterWeightsName(named.filename().string()) || named.filename() == configFileName) {
        named = named.parent_path();
    }
    const std::string repository = repositoryName(named.parent_path().parent_path());
    return repository.empty() ? named.filename().string() : repository;
}

} // namespace ws
