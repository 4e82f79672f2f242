#include "formats/open.h"

#include "base/paths.h"
#include "base/text.h"
#include "formats/folder.h"
#include "formats/folder_names.h"
#include "formats/format.h"
#include "formats/gguf/reader.h"
#include "formats/gguf/tensor_scales.h"
#include "formats/meta.h"
#include "formats/pytorch/distributed.h"
#include "formats/runs/training_run.h"
#include "formats/shards.h"
#include "formats/stores/ollama.h"

#include <memory_resource>
#include <unordered_set>

namespace ws {
namespace {

/// The file that stands for the set which `file` is a part of, or else the file itself.
fs::path headOfSet(const fs::path& file) {
    const std::string name = file.filename().string();
    if (!isTaken(file)) {
        return file;
    }
    if (const fs::path metadata = folderOf(file) / distributedMetadataName;
        name.ends_with(".distcp") && isTaken(metadata)) {
        return metadata;
    }
    // A folder that cannot be listed may still let its files be read.
    if (std::error_code closed;
        name.ends_with(".gguf") || isIndexName(name) || listFolder(folderOf(file), closed).empty()) {
        return file;
    }
    const auto indexes = indexesByShard(folderOf(file));
    const auto index = indexes.find(name);
    return index == indexes.end() ? file : folderOf(file) / index->second;
}

void readSet(Job& job, const fs::path& head, Checkpoint& checkpoint) {
    const std::string name = head.filename().string();
    if (isIndexName(name)) {
        readIndexedShards(job, head, checkpoint);
    } else if (name == distributedMetadataName) {
        readDistributed(head, checkpoint);
    } else if (isRankFileName(name) && isTaken(head)) {
        readRanks(job, head, checkpoint);
    } else {
        readWeightFile(job, head, checkpoint);
        (checkpoint.container.format == &ggufFormat ? completeGgufSet : completeNumberedSet)(job, checkpoint);
    }
}

/// A model that was saved over another may keep the other's index.
void passOverStaleIndex(Job& job, Checkpoint& checkpoint) {
    Container& container = checkpoint.container;
    const bool holdsNoShard = !container.shardIndex.empty() && container.weightFiles.empty();
    if (const std::string first = holdsNoShard ? wholeSetBeside(container.shardIndex) : ""; !first.empty()) {
        const fs::path index = std::exchange(container.shardIndex, {});
        container.damage.clear();
        container.warnings.push_back(fmt::format(
            "{} is stale: none of its shards is there, so the set of {} is opened.", index.filename().string(), first));
        readSet(job, folderOf(index) / first, checkpoint);
    }
}

void requireDistinctNames(const Checkpoint& checkpoint) {
    std::pmr::monotonic_buffer_resource memory;
    std::pmr::unordered_set<std::string_view> names(checkpoint.tensors.size(), &memory);
    for (const StoredTensor& tensor : checkpoint.tensors) {
        if (!names.insert(tensor.name).second) {
            failAt(checkpoint.container.path, "two tensors are both named '{}'; rename one and save it again.",
                   tensor.name);
        }
    }
}

/// A config beside a file of any but a standard name may well belong to another model.
bool ownsItsFolder(const fs::path& head) {
    const std::string name = head.filename().string();
    const fs::path folder = folderOf(head);
    return name == distributedMetadataName || (isAdapterWeightsName(name) && isTaken(folder / adapterConfigFileName)) ||
           ((isIndexName(name) || isStandardWeightsName(name)) && isTaken(folder / configFileName));
}

void readFileOrFolder(Job& job, const fs::path& path, Checkpoint& checkpoint) {
    Container& container = checkpoint.container;
    const bool namesFolder = isFolder(path);
    const bool standsForFolder =
        namesFolder || (isTaken(path) && isOneOf(path.filename().string(), {configFileName, adapterConfigFileName,
                                                                            metaParamsFileName, stageListFileName}));
    const fs::path folder = namesFolder ? path : folderOf(path);
    const fs::path head = standsForFolder
                              ? chooseWeights(folder, namesFolder ? "" : path.filename().string(), container)
                          : isOllamaManifest(path) ? weightsOfManifest(path, container)
                                                   : headOfSet(path);
    try {
        readSet(job, head, checkpoint);
        passOverStaleIndex(job, checkpoint);
    } catch (const SizeOverflow&) {
        failDamaged(head, "a size in it does not fit in 64 bits");
    }
    if (container.format->hasGgmlNames()) {
        applyTensorScales(checkpoint);
    }
    if (container.format->isSelfContained || container.format->isCompiled) {
        return;
    }
    if (isTaken(folder / metaParamsFileName) && hasMetaNames(checkpoint)) {
        container.format = &metaFormat;
    }
    container.isFolder = standsForFolder || container.format->hasMetaNames() || ownsItsFolder(head);
    if (container.isFolder) {
        findSideFiles(folder, head, container);
    }
}

} // namespace

Checkpoint openCheckpoint(Job& job, const fs::path& path, OnDamage onDamage) {
    Checkpoint checkpoint;
    checkpoint.container.path = path;
    if (std::optional<Checkpoint> run = openTrainingRun(job, path)) {
        checkpoint = std::move(*run);
    } else {
        readFileOrFolder(job, path, checkpoint);
    }
    const std::vector<std::string>& damage = checkpoint.container.damage;
    if (!damage.empty() && (onDamage == OnDamage::Fail || checkpoint.tensors.empty())) {
        throw Error(damage.front());
    }
    requireDistinctNames(checkpoint);
    return checkpoint;
}

} // namespace ws
