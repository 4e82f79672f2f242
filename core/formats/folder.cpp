#include "formats/folder.h"

#include "base/paths.h"
#include "base/staging.h"
#include "base/text.h"
#include "formats/folder_names.h"
#include "formats/format.h"
#include "formats/meta.h"
#include "formats/model_files.h"
#include "formats/pytorch/distributed.h"
#include "formats/shards.h"

namespace ws {
namespace {

/// What a trainer or a converter leaves beside the weights.
bool isAccessory(const std::string& name) {
    return std::ranges::any_of(std::array{"training_args.bin", "optimizer*", "scheduler*", "scaler.pt", "rng_state*",
                                          "random_states*", "mmproj*", "*imatrix*", "*optim_states.pt",
                                          "optim_world_size_*", "extra_state_world_size_*", "*.onnx_data"},
                               [&](const char* glob) { return matchesGlob(glob, name); });
}

/// Lower comes first: transformers' own order, then PEFT's and Meta's, then by how well a format is read.
size_t preferenceOf(const std::string& name, std::string_view openedBy) {
    if ((openedBy == adapterConfigFileName && name == adapterWeightsFileName) ||
        (openedBy == metaParamsFileName && name.starts_with("consolidated"))) {
        return 0;
    }
    static const std::array<std::string, 22> order{singleWeightsFileName,
                                                   shardIndexFileName,
                                                   "pytorch_model.bin",
                                                   "pytorch_model.bin.index.json",
                                                   adapterWeightsFileName,
                                                   "adapter_model.bin",
                                                   distributedMetadataName,
                                                   "consolidated*",
                                                   "*model.safetensors",
                                                   "*model.safetensors.index.json",
                                                   "*.safetensors.index*.json",
                                                   "*.safetensors",
                                                   "*.bin.index*.json",
                                                   "*.gguf",
                                                   "*.pth",
                                                   "*.pt",
                                                   "*.ckpt",
                                                   "*.pth.tar",
                                                   "*.bin",
                                                   "*.onnx",
                                                   "*.pt2",
                                                   "*.pte"};
    const auto* found = std::ranges::find_if(order, [&](const std::string& glob) { return matchesGlob(glob, name); });
    return 1 + static_cast<size_t>(found - order.begin());
}

/// One name for each set of weights: its index, or its first file.
std::vector<std::string> setsIn(const fs::path& folder) {
    const std::vector<std::string> names = namesIn(folder);
    std::vector<std::string> sets;
    std::map<std::string, std::string> firstOfSeries;
    for (const std::string& name : names) {
        // An ExecuTorch program reads the data files beside it.
        const bool isProgramData = name.ends_with(".ptd") && std::ranges::any_of(names, [](const std::string& other) {
                                       return other.ends_with(".pte");
                                   });
        if (!looksLikeWeights(name) || isAccessory(name) || name.ends_with(".distcp") || isProgramData ||
            isFolder(folder / name)) {
            continue;
        }
        if (const auto numbered = NumberedName::parse(name)) {
            firstOfSeries.emplace(numbered->nameOf(1), name);
        } else if (isRankFileName(name)) {
            firstOfSeries.emplace(lastPart(name), name);
        } else {
            sets.push_back(name);
        }
    }
    // Shards belong to an index of their own format, if there is one.
    for (const auto& series : firstOfSeries) {
        const std::string indexMark = fmt::format(".{}.index.", lastPart(series.second));
        if (isRankFileName(series.second) ||
            std::ranges::none_of(names, [&](const std::string& name) { return contains(name, indexMark); })) {
            sets.push_back(series.second);
        }
    }
    if (isTaken(folder / distributedMetadataName)) {
        sets.emplace_back(distributedMetadataName);
    }
    if (sets.size() > 1 && std::ranges::any_of(sets, isIndexName)) {
        std::erase_if(sets,
                      [listed = indexesByShard(folder)](const std::string& name) { return listed.contains(name); });
    }
    // Names say nothing certain. But a broken file of a standard name is reported, and not passed over.
    const auto isCertain = [&](const std::string& name) {
        return isIndexName(name) || isStandardWeightsName(name) || isAdapterWeightsName(name) || isRankFileName(name) ||
               name == distributedMetadataName || hasKnownFormat(folder / name);
    };
    if (std::ranges::none_of(sets, isCertain)) {
        std::vector<std::string> byContent;
        std::ranges::copy_if(names, std::back_inserter(byContent), [&](const std::string& name) {
            return !name.ends_with(".distcp") && !isAccessory(name) && hasKnownFormat(folder / name);
        });
        sets = byContent.empty() ? sets : byContent;
    }
    return sets;
}

/// Whether the first set is known to be the whole model: a library loads it by its name, or the others are variants of
/// it. Sets such as encoder.pt and decoder.pt may be parts of one model.
bool standsForOthers(const std::vector<std::string>& sets) {
    const std::string& first = sets.front();
    const auto stemOf = [](const std::string& name) { return name.substr(0, name.find('.')); };
    return isStandardWeightsName(first) || isAdapterWeightsName(first) || first == distributedMetadataName ||
           first.starts_with("consolidated") || first.ends_with(".gguf") ||
           std::ranges::all_of(sets, [&](const std::string& name) { return stemOf(name) == stemOf(first); });
}

[[noreturn]] void failWithoutWeights(const fs::path& folder) {
    std::vector<std::string> inner;
    for (const std::string& name : namesIn(folder)) {
        if (name.ends_with(".distcp")) {
            failAt(folder, "its hidden .metadata file is missing, which says where the tensors are; copy that too.");
        }
        if (holdsWeights(folder / name)) {
            inner.push_back(name);
        }
    }
    failAt(folder, "it holds no weights; {}.",
           inner.empty() ? "open a folder with safetensors, PyTorch, GGUF, ONNX or NumPy files"
                         : fmt::format("open one of the folders in it that do ({})", listSome(inner)));
}

} // namespace

fs::path chooseWeights(const fs::path& folder, std::string_view openedBy, Container& container) {
    std::vector<std::string> sets = setsIn(folder);
    if (sets.empty()) {
        failWithoutWeights(folder);
    }
    std::ranges::stable_sort(sets, {}, [&](const std::string& name) { return preferenceOf(name, openedBy); });
    // Repositories often hold one model for several libraries, and it is clear which of those transformers loads.
    if (isStandardWeightsName(sets[0])) {
        const auto isForOtherLibrary = [](const std::string& name) {
            return isStandardWeightsName(name) || name.starts_with("consolidated") ||
                   !isOneOf(lastPart(name), {"safetensors", "bin", "pt", "pth", "ckpt", "gguf", "tar"});
        };
        sets.erase(std::remove_if(sets.begin() + 1, sets.end(), isForOtherLibrary), sets.end());
    }
    if (sets.size() > 1) {
        container.countsAreUncertain = !standsForOthers(sets);
        container.warnings.push_back(
            fmt::format("The folder has {} sets of weights; {} is the one counted, and not {}.", sets.size(), sets[0],
                        listSome({sets.begin() + 1, sets.end()})));
    }
    return folder / sets[0];
}

bool isPreferredOver(const std::string& name, const std::string& other) {
    return std::pair(preferenceOf(name, ""), name) < std::pair(preferenceOf(other, ""), other);
}

void findSideFiles(const fs::path& folder, const fs::path& weights, Container& container) {
    const auto isSideFile = [&](const fs::path& path) { return isFile(path) && path != weights; };
    for (const std::string& name : namesIn(folder)) {
        const fs::path path = folder / name;
        if (isSideFile(path) && !looksLikeWeights(name)) {
            container.sideFiles[name] = {path};
        }
    }
    for (const std::string& name : modelSubfoldersOf(folder)) {
        if (const fs::path path = folder / name; isFolder(path)) {
            for (const std::string& inner : namesIn(path)) {
                if (isSideFile(path / inner) && !looksLikeWeights(inner)) {
                    container.sideFiles[(fs::path(name) / inner).string()] = {path / inner};
                }
            }
        }
    }
    // Where a folder holds two models, each config goes with its own weights.
    if (!isAdapterWeightsName(weights.filename().string())) {
        container.sideFiles.erase(adapterConfigFileName);
    }
    if (container.format->hasMetaNames()) {
        container.sideFiles.erase(configFileName);
    }
}

} // namespace ws
