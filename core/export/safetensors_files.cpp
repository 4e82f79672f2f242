#include "export/safetensors_files.h"

#include "formats/model_files.h"
#include "model/config.h"
#include "model/packed/settings.h"
#include "model/ties.h"

#include <unordered_map>

namespace ws {
namespace {

/// For each weight, the one that it is tied to, or null.
std::vector<const Weight*> ownersIn(const Model& model) {
    std::unordered_map<std::string_view, const Weight*> byId;
    for (const Weight& weight : model.weights) {
        byId.emplace(weight.id, &weight);
    }
    std::vector<const Weight*> owners(model.weights.size());
    std::ranges::transform(model.weights, owners.begin(), [&](const Weight& weight) {
        return weight.tiedTo.empty() ? nullptr : byId.at(weight.tiedTo);
    });
    return owners;
}

/// The weights to write. A folder leaves out a tied head, as `save_pretrained` does, but only one that is the
/// embedding's very storage: a separate copy might differ from it.
std::vector<size_t> weightsToWrite(ExportPlan& plan) {
    const Model& model = plan.edited.model;
    const bool loadingRestoresHead = plan.format().isFolder() && configTiesHead(model).value_or(false);
    const auto keepsItsName = [&](const Weight& weight) {
        return !weight.isDropped &&
               !plan.edited.names.formerNames.contains(static_cast<size_t>(&weight - model.weights.data()));
    };
    const std::vector<const Weight*> owners = ownersIn(model);
    std::vector<size_t> written;
    std::vector<std::string> repeated;
    for (size_t index = 0; index < model.weights.size(); ++index) {
        const Weight& weight = model.weights[index];
        const Weight* owner = owners[index];
        const bool sharesStorage = owner != nullptr && owner->values->key() == weight.values->key();
        if (weight.isDropped || (sharesStorage && loadingRestoresHead && weight.role == Role::Head &&
                                 owner->role == Role::Embedding && keepsItsName(weight) && keepsItsName(*owner))) {
            continue;
        }
        written.push_back(index);
        if (sharesStorage) {
            repeated.push_back(weight.name);
        }
    }
    if (!repeated.empty()) {
        plan.edited.notes.push_back(fmt::format(
            "safetensors cannot share storage, so tied tensors are written again: {}.", listSome(repeated)));
    }
    return written;
}

std::vector<std::vector<size_t>> cutIntoShards(const Model& model, const std::vector<size_t>& weights,
                                               int64_t shardBytes) {
    std::vector<std::vector<size_t>> shards(1);
    int64_t used = 0;
    for (const size_t index : weights) {
        const int64_t bytes = model.weights[index].writtenBytes();
        if (used > 0 && bytes > shardBytes - used) {
            shards.emplace_back();
            used = 0;
        }
        shards.back().push_back(index);
        used += bytes;
    }
    return shards;
}

/// Returns the file's entries, whose names lack the first `prefixLength` characters of the weights'.
std::vector<TensorEntry> addFile(ExportPlan& plan, std::string name, const std::vector<size_t>& weights,
                                 const std::map<std::string, std::string>& metadata, size_t prefixLength) {
    std::vector<TensorEntry> entries;
    for (const size_t index : weights) {
        std::vector<TensorEntry> stored = plan.edited.model.weights[index].writtenEntries();
        plan.placements[index] = {plan.files.size(), std::vector<int64_t>(stored.size())};
        for (TensorEntry& entry : stored) {
            entries.emplace_back(std::move(entry)).name.erase(0, prefixLength);
        }
    }
    SafetensorsLayout layout = layOutSafetensors(entries, metadata);
    auto offset = layout.offsets.begin();
    for (const size_t index : weights) {
        std::ranges::generate(plan.placements[index].offsets, [&] { return *offset++; });
    }
    plan.files.push_back({std::move(name), std::move(layout.header), layout.fileBytes});
    return entries;
}

/// `folder` is empty, or ends in a slash.
void addShards(ExportPlan& plan, const std::string& folder, std::string_view stem,
               const std::vector<std::vector<size_t>>& shards, const std::map<std::string, std::string>& metadata) {
    SortedJson weightMap;
    int64_t dataBytes = 0;
    for (int number = 0; const std::vector<size_t>& shard : shards) {
        const std::string name = shards.size() == 1
                                     ? fmt::format("{}.safetensors", stem)
                                     : fmt::format("{}-{:05}-of-{:05}.safetensors", stem, ++number, shards.size());
        for (const TensorEntry& entry : addFile(plan, folder + name, shard, metadata, folder.size())) {
            weightMap[entry.name] = name;
            dataBytes = checkedAdd(dataBytes, entry.bytes());
        }
    }
    if (shards.size() > 1) {
        plan.sideFiles[fmt::format("{}{}.safetensors.index.json", folder, stem)].text =
            SortedJson{{"metadata", {{"total_size", dataBytes}}}, {"weight_map", weightMap}}.dump(2) + "\n";
    }
}

} // namespace

std::map<std::string, std::string> metadataFor(const ExportPlan& plan) {
    const Model& model = plan.edited.model;
    std::map<std::string, std::string> metadata = model.container.metadata;
    metadata.emplace("format", "pt"); // transformers refuses a file without it.
    // Nothing else in a file says that these weights are the transposes of the unpacked model's.
    if (std::ranges::any_of(model.weights, [](const Weight& weight) { return weight.packing && weight.conv1d; })) {
        metadata[conv1dMetadataKey] = "true";
    }
    // Nor which layout a lone file's packed weights have, or that they cannot be decoded.
    if (const Json quantization = QuantizationSettings::of(model).config;
        !plan.format().isFolder() && !quantization.empty()) {
        metadata[quantizationMetadataKey] = quantization.dump();
    }
    const std::vector<const Weight*> owners = ownersIn(model);
    SortedJson ties;
    for (size_t index = 0; index < owners.size(); ++index) {
        if (owners[index] != nullptr && !model.weights[index].isDropped) {
            ties[model.weights[index].name] = owners[index]->name;
        }
    }
    metadata.erase(tiesMetadataKey);
    if (!ties.empty()) {
        metadata[tiesMetadataKey] = ties.dump();
    }
    return metadata;
}

void layOutSafetensorsFiles(ExportPlan& plan, std::string_view stem, int64_t shardBytes) {
    const Model& model = plan.edited.model;
    std::map<std::string, std::vector<size_t>> byFolder;
    for (const size_t index : weightsToWrite(plan)) {
        byFolder[std::string(plan.format().isFolder() ? componentFolderOf(model.container, model.weights[index].name)
                                                      : "")]
            .push_back(index);
    }
    if (!model.isOnlyComponents || !plan.format().isFolder() || byFolder.contains("")) {
        addShards(plan, "", stem, cutIntoShards(model, byFolder[""], shardBytes), metadataFor(plan));
        byFolder.erase("");
    }
    for (const auto& [folder, weights] : byFolder) {
        const Json config = readConfig(model, folder + "/" + configFileName);
        const bool isDiffusers = config.contains("_diffusers_version") || config.contains("_class_name");
        std::map<std::string, std::string> metadata = model.container.componentMetadata.at(folder);
        metadata.emplace("format", "pt");
        // The small modules of sentence-transformers read no shards.
        addShards(plan, folder + "/", isDiffusers ? "diffusion_pytorch_model" : "model",
                  cutIntoShards(model, weights, isDiffusers || config.contains("model_type") ? shardBytes : INT64_MAX),
                  metadata);
    }
}

} // namespace ws
