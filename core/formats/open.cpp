#include "formats/open.h"

#include "base/json.h"
#include "base/staging.h"
#include "base/text.h"
#include "formats/folder_names.h"
#include "formats/format.h"
#include "formats/hub_cache.h"

#include <set>
#include <utility>

namespace ws {
namespace {

/// Tensor name to shard name.
using ShardIndex = std::map<std::string, std::string>;

bool isIndexName(const std::string& name) {
    return name.ends_with(".json") && contains(name, ".index.");
}

std::vector<std::string> namesIn(const fs::path& folder) {
    std::error_code error;
    std::vector<std::string> names;
    for (const auto& entry : fs::directory_iterator(folder, error)) {
        if (std::string name = entry.path().filename().string(); !name.starts_with('.')) {
            names.push_back(std::move(name));
        }
    }
    if (error) {
        failAt(folder, "the folder cannot be listed ({}); check its permissions.", lowerCase(error.message()));
    }
    std::ranges::sort(names);
    return names;
}

ShardIndex readIndex(const fs::path& path) {
    const auto document = parseJsonObject<SortedJson>(readTextFile(path), path);
    const SortedJson* weightMap = member(document, "weight_map");
    if (weightMap == nullptr || !weightMap->is_object()) {
        failDamaged(path, "it has no weight_map");
    }
    ShardIndex index;
    for (const auto& [tensor, value] : weightMap->items()) {
        std::string shard = asText(&value);
        const bool escapes = shard.starts_with('/') || contains("/" + shard + "/", "/../");
        if (shard.empty() || escapes || shard.find('\0') != std::string::npos) {
            failDamaged(path, "it puts '{}' in '{}', which is no file of this folder", tensor, shard);
        }
        index.emplace_hint(index.end(), tensor, std::move(shard));
    }
    return index;
}

void readShards(const fs::path& indexPath, Checkpoint& checkpoint) {
    ShardIndex missing = readIndex(indexPath);
    std::set<std::string> shards;
    for (const auto& entry : missing) {
        shards.insert(entry.second);
    }
    std::vector<StoredTensor> listed;
    std::vector<std::string> unlisted;
    for (const std::string& shard : shards) {
        const fs::path path = indexPath.parent_path() / shard;
        if (!fs::exists(path)) {
            failAt(indexPath, "the shard {} is missing; download it into the same folder.", shard);
        }
        readWeightFile(path, checkpoint);
        for (StoredTensor& tensor : std::exchange(checkpoint.tensors, {})) {
            if (const auto entry = missing.find(tensor.name); entry != missing.end() && entry->second == shard) {
                missing.erase(entry);
                listed.push_back(std::move(tensor));
            } else {
                unlisted.push_back(tensor.name);
            }
        }
    }
    if (!missing.empty()) {
        failAt(indexPath, "the index is stale, since {} does not hold '{}'; download the model again.",
               missing.begin()->second, missing.begin()->first);
    }
    if (!unlisted.empty()) {
        checkpoint.container.warnings.push_back(fmt::format(
            "The shards hold tensors that the index does not put there, which are left out: {}.", listSome(unlisted)));
    }
    checkpoint.tensors = std::move(listed);
}

/// The weight file or index that stands for a folder, preferred as transformers prefers them.
fs::path chooseWeights(const fs::path& folder, Container& container) {
    std::vector<std::string> sets;
    for (const char* name :
         {singleWeightsFileName, shardIndexFileName, "pytorch_model.bin", "pytorch_model.bin.index.json"}) {
        if (isTaken(folder / name)) {
            sets.emplace_back(name);
        }
    }
    if (sets.size() > 1) {
        container.warnings.push_back(
            fmt::format("The folder has {} sets of weights; {} is the one used.", sets.size(), sets[0]));
    }
    if (!sets.empty()) {
        return folder / sets[0];
    }
    std::vector<std::string> shards;
    for (const std::string& name : namesIn(folder)) {
        if (looksLikeWeights(name) && name != "training_args.bin") {
            (isShardName(name) ? shards : sets).push_back(name);
        }
    }
    if (sets.empty() && !shards.empty()) {
        failAt(folder, "it holds shards but no index; download {} into it.", shardIndexFileName);
    }
    if (sets.empty()) {
        failAt(folder, "it holds no weights; open a folder with a .safetensors or PyTorch file.");
    }
    if (sets.size() > 1) {
        failAt(folder, "it holds several weight files ({}); open the one you want.", listSome(sets));
    }
    return folder / sets[0];
}

/// The index that lists a shard, or else the file itself.
fs::path setOf(const fs::path& file, const fs::path& folder) {
    const std::string name = file.filename().string();
    if (!isShardName(name) || !isTaken(file)) {
        return file;
    }
    for (const std::string& candidate : namesIn(folder)) {
        if (isIndexName(candidate) && std::ranges::any_of(readIndex(folder / candidate),
                                                          [&](const auto& entry) { return entry.second == name; })) {
            return folder / candidate;
        }
    }
    return file;
}

void findSideFiles(const fs::path& folder, Container& container) {
    for (const std::string& name : namesIn(folder)) {
        const fs::path path = folder / name;
        std::error_code unreadable;
        if (fs::is_regular_file(path, unreadable) && !looksLikeWeights(name)) {
            container.sideFiles[name] = {path};
        }
        if (isModelSubfolderName(name) && fs::is_directory(path, unreadable)) {
            for (const std::string& inner : namesIn(path)) {
                if (fs::is_regular_file(path / inner, unreadable)) {
                    container.sideFiles[(fs::path(name) / inner).string()] = {path / inner};
                }
            }
        }
    }
}

/// The folder of "org/name" in the Hugging Face cache, or else the name itself.
fs::path cachedFolderOf(const fs::path& name) {
    const std::vector<CachedModel> models = listCachedModels(hubCacheFolder());
    const auto found = std::ranges::find(models, name.string(), &CachedModel::name);
    return found != models.end() ? found->folder : name;
}

void requireDistinctNames(const Checkpoint& checkpoint) {
    std::set<std::string_view> names;
    for (const StoredTensor& tensor : checkpoint.tensors) {
        if (!names.insert(tensor.name).second) {
            failAt(checkpoint.container.path, "two tensors are both named '{}'; rename one and save it again.",
                   tensor.name);
        }
    }
}

} // namespace

Checkpoint openCheckpoint(const fs::path& given) {
    const fs::path path = isTaken(given) ? given : cachedFolderOf(given);
    Checkpoint checkpoint;
    Container& container = checkpoint.container;
    container.path = path;
    std::error_code unreadable; // Opening the file reports the cause.
    const bool isFolder = fs::is_directory(path, unreadable);
    const fs::path parent = path.has_parent_path() ? path.parent_path() : ".";
    const fs::path folder = isFolder ? path : parent;
    const bool isConfig = path.filename() == configFileName && isTaken(path);
    const fs::path weights = isFolder || isConfig ? chooseWeights(folder, container) : setOf(path, folder);
    const std::string name = weights.filename().string();

    if (isIndexName(name)) {
        container.shardIndex = weights;
        readShards(weights, checkpoint);
    } else {
        readWeightFile(weights, checkpoint);
        if (isShardName(name)) {
            container.warnings.push_back(fmt::format(
                "{} is one shard of a set and no index lists it, so the counts cover this shard alone.", name));
        }
    }
    requireDistinctNames(checkpoint);

    // A config beside a file of any other name may well belong to another model.
    const bool ownsFolder = isIndexName(name) || (isStandardWeightsName(name) && !isShardName(name));
    container.isFolder = isFolder || isConfig || (ownsFolder && isTaken(folder / configFileName));
    if (container.isFolder) {
        findSideFiles(folder, container);
    }
    return checkpoint;
}

} // namespace ws
