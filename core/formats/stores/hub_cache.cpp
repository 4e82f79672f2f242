#include "formats/stores/hub_cache.h"

#include "base/error.h"
#include "base/text.h"
#include "formats/folder_names.h"
#include "hardware/system_files.h"

#include <algorithm>

namespace ws {
namespace {

constexpr std::string_view repositoryPrefix = "models--";

/// An index, or a trainer's settings, may have been downloaded without the weights.
bool holdsWeightFiles(const fs::path& snapshot) {
    std::error_code unreadable;
    const fs::directory_iterator entries(snapshot, unreadable);
    return std::any_of(fs::begin(entries), fs::end(entries), [](const fs::directory_entry& entry) {
        const std::string name = entry.path().filename().string();
        return (looksLikeWeights(name) && !isIndexName(name) && name != "training_args.bin") ||
               name == pipelineIndexFileName;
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

} // namespace

std::string cachedRepositoryName(const fs::path& repository) {
    std::string name = repository.filename().string();
    if (!name.starts_with(repositoryPrefix)) {
        return "";
    }
    name.erase(0, repositoryPrefix.size());
    const size_t separator = name.find("--");
    return separator == std::string::npos ? name : name.replace(separator, 2, "/");
}

std::vector<LocalModel> listCachedModels(const fs::path& cache) {
    std::vector<LocalModel> models;
    std::error_code unreadable;
    for (const auto& entry : fs::directory_iterator(cache, unreadable)) {
        LocalModel model{cachedRepositoryName(entry.path()), snapshotOf(entry.path()), "Hugging Face"};
        if (!model.name.empty() && holdsWeightFiles(model.path)) {
            models.push_back(std::move(model));
        }
    }
    std::ranges::sort(models, {}, &LocalModel::name);
    return models;
}

void explainAbsenceFromCache(const fs::path& name, const std::vector<LocalModel>& models) {
    const fs::path cache = hubCacheFolder();
    // Another revision may have other weights than main, so it is not opened unasked.
    const fs::path repository = cache / (std::string(repositoryPrefix) + join(split(name.string(), '/'), "--"));
    if (const fs::path other = newestSnapshotWithWeights(repository); !other.empty()) {
        failAt(name,
               "the weights of its main revision are not downloaded, only those of revision {}; download them, or open "
               "{}.",
               other.filename().string(), other.string());
    }
    // transformers still takes the oldest models without their owner, as in "bert-base-uncased".
    for (const LocalModel& model : models) {
        if (fs::path(model.name).filename() == name) {
            failAt(name, "there is no such file; for the downloaded model of that name, write {}.", model.name);
        }
    }
    std::error_code unreadable;
    if (name.is_relative() && std::ranges::count(name.string(), '/') == 1 &&
        !fs::exists(name.parent_path(), unreadable)) {
        failAt(name,
               "there is no such file, and no such model with weights in {}; check the path, download it, or open "
               "hf://{} to read it from the Hub.",
               cache.string(), name.string());
    }
}

} // namespace ws
