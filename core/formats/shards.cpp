#include "formats/shards.h"

#include "base/fast_json.h"
#include "base/hub/repository.h"
#include "base/limits.h"
#include "base/read_failure.h"
#include "base/text.h"
#include "formats/folder_names.h"
#include "formats/format.h"

#include <unordered_set>

namespace ws {
namespace {

/// The tensors that an index puts in each shard. The names are views of the parsed text.
class ShardIndex {
public:
    explicit ShardIndex(const fs::path& path) : document_(readTextFile(path), path) {
        simdjson::dom::object weightMap;
        if (document_.root()["weight_map"].get(weightMap) != simdjson::SUCCESS) {
            failAt(path,
                   "it has no weight_map, so it is no index of shards; open a weight file, or download it again.");
        }
        if (static_cast<int64_t>(weightMap.size()) > limits::tensors) {
            failAt(path, "it passes the limit of {} tensors; open a part of the model.", formatCount(limits::tensors));
        }
        for (auto last = shards_.end(); const auto [tensor, value] : weightMap) {
            std::string_view shard;
            const bool isText = value.get(shard) == simdjson::SUCCESS;
            const bool isAsLast = isText && last != shards_.end() && last->first == shard;
            if (!isAsLast && (!isText || !staysInFolder(shard))) {
                failAt(path,
                       "it puts '{}' in '{}', which is no file of this folder; keep the shards beside their index, and "
                       "list them by name.",
                       tensor, shard);
            }
            last = isAsLast ? last : shards_.try_emplace(shard).first;
            last->second.push_back(tensor);
        }
    }

    const std::map<std::string_view, std::vector<std::string_view>>& shards() const { return shards_; }

private:
    FastJson document_;
    std::map<std::string_view, std::vector<std::string_view>> shards_;
};

/// transformers loads all that the shards hold, whatever the index says of it. So the index only decides between two
/// tensors of one name.
void removeRepeatedTensors(Checkpoint& checkpoint, const std::vector<bool>& isListed) {
    std::vector<StoredTensor>& tensors = checkpoint.tensors;
    std::unordered_set<std::string_view> names(tensors.size());
    std::vector<std::string> repeated;
    for (const bool listed : {true, false}) {
        for (size_t index = 0; index < tensors.size(); ++index) {
            if (isListed[index] == listed && !names.insert(tensors[index].name).second && !listed) {
                repeated.push_back(tensors[index].name);
                tensors[index].values = nullptr;
            }
        }
    }
    std::erase_if(tensors, [](const StoredTensor& tensor) { return !tensor.values; });
    if (!repeated.empty()) {
        checkpoint.container.warnings.push_back(
            fmt::format("More than one shard holds {}, so the index decides which is read.", listSome(repeated)));
    }
}

} // namespace

void noteMissingShards(Container& container, const fs::path& namedBy, const std::vector<std::string>& names) {
    if (!names.empty()) {
        const bool isOne = names.size() == 1;
        container.damage.insert(container.damage.begin(),
                                fmt::format("{}: the {} {} {} missing; download {} into the same folder.",
                                            namedBy.string(), isOne ? "shard" : "shards", listSome(names),
                                            isOne ? "is" : "are", isOne ? "it" : "them"));
    }
}

std::string wholeSetBeside(const fs::path& indexPath) {
    const fs::path folder = folderOf(indexPath);
    const std::string indexName = indexPath.filename().string();
    const std::map<std::string, std::string> listed = indexesByShard(folder);
    std::map<std::string, int64_t> present;
    for (const std::string& name : namesIn(folder)) {
        const std::optional<NumberedName> numbered = NumberedName::parse(name);
        if (numbered && !listed.contains(name) && contains(indexName, fmt::format(".{}.index.", lastPart(name))) &&
            indexName.starts_with(name.substr(0, name.find_first_of(".-"))) &&
            ++present[numbered->nameOf(1)] == numbered->count) {
            return numbered->nameOf(1);
        }
    }
    return "";
}

void readIndexedShards(Job& job, const fs::path& indexPath, Checkpoint& checkpoint) {
    Container& container = checkpoint.container;
    container.shardIndex = indexPath;
    const ShardIndex index(indexPath);
    std::vector<fs::path> paths;
    std::ranges::transform(index.shards(), std::back_inserter(paths),
                           [&](const auto& shard) { return indexPath.parent_path() / shard.first; });
    prefetchHeaders(paths);
    std::vector<std::string> missing;
    std::vector<bool> isListed;
    std::map<std::string_view, std::string_view> absent; // The shard that should hold each
    for (const auto& [shard, names] : index.shards()) {
        const fs::path path = indexPath.parent_path() / shard;
        if (isMissing(path)) {
            missing.emplace_back(shard);
            continue;
        }
        const bool isWhole = readFileOfSet(job, path, checkpoint);
        std::unordered_set<std::string_view> expected(names.begin(), names.end());
        isListed.resize(std::min(isListed.size(), checkpoint.tensors.size()));
        while (isListed.size() < checkpoint.tensors.size()) {
            isListed.push_back(expected.erase(checkpoint.tensors[isListed.size()].name) > 0);
        }
        for (const std::string_view name : isWhole ? expected : decltype(expected)()) {
            absent.emplace(name, shard);
        }
    }
    if (std::ranges::count(isListed, false) > 0) {
        removeRepeatedTensors(checkpoint, isListed);
        for (const StoredTensor& tensor : checkpoint.tensors) {
            absent.erase(tensor.name);
        }
    }
    if (!absent.empty()) {
        container.damage.push_back(
            fmt::format("{}: the index is stale, since {} does not hold '{}'; download the model again.",
                        indexPath.string(), absent.begin()->second, absent.begin()->first));
    }
    noteMissingShards(container, indexPath, missing);
    if (const std::string other = missing.empty() ? "" : wholeSetBeside(indexPath); !other.empty()) {
        container.damage.front() += fmt::format(" If the index is stale, open {}, whose set is whole.", other);
    }
}

std::map<std::string, std::string> indexesByShard(const fs::path& folder) {
    std::map<std::string, std::string> indexes;
    for (const std::string& name : namesIn(folder)) {
        try {
            if (isIndexName(name)) {
                const ShardIndex index(folder / name);
                for (const auto& shard : index.shards()) {
                    indexes.emplace(shard.first, name);
                }
            }
        } catch (const ReadFailure&) {
            throw; // Else a shard might be taken for the whole model.
        } catch (const Error&) {
            continue; // It is reported if it is the one opened.
        }
    }
    return indexes;
}

void completeNumberedSet(Job& job, Checkpoint& checkpoint) {
    const fs::path given = checkpoint.container.weightFiles.front()->path();
    const std::optional<NumberedName> numbered = NumberedName::parse(given.filename().string());
    if (!numbered || numbered->count <= 1) {
        return;
    }
    const auto pathOf = [&](int64_t number) { return given.parent_path() / numbered->nameOf(number); };
    // A few writers count their shards from zero.
    const int64_t first = isMissing(pathOf(0)) ? 1 : 0;
    const int64_t last = numbered->count - (first == 0 && isMissing(pathOf(numbered->count)) ? 1 : 0);
    std::vector<std::string> missing;
    for (int64_t number = first; number <= last; ++number) {
        if (isMissing(pathOf(number))) {
            missing.push_back(numbered->nameOf(number));
        } else if (number != numbered->number) {
            readFileOfSet(job, pathOf(number), checkpoint);
        }
    }
    if (missing.empty()) {
        checkpoint.container.warnings.emplace_back("No index lists these shards, so they were found by their numbers.");
    } else if (checkpoint.container.path == given && checkpoint.container.weightFiles.size() == 1) {
        checkpoint.container.doubt(fmt::format("{} is one shard of {}, so the counts cover this shard alone.",
                                               given.filename().string(), numbered->count));
    } else {
        noteMissingShards(checkpoint.container, checkpoint.container.path, missing);
    }
}

} // namespace ws
