#include "export/plan.h"

#include "base/text.h"
#include "edit/quantize/llama_target.h"
#include "export/gguf_file.h"
#include "export/pytorch_file.h"
#include "model/config.h"
#include "model/packed/settings.h"
#include "model/ties.h"

#include <set>

namespace ws {
namespace {

bool isAdapterFolder(const Model& model) {
    return model.container.sideFiles.contains(adapterConfigFileName);
}

/// The weights to write. A folder leaves out a tied head, as `save_pretrained` does, but only one that is the
/// embedding's very storage: a separate copy might differ from it.
std::vector<size_t> weightsToWrite(ExportPlan& plan) {
    const Model& model = plan.edited.model;
    const bool loadingRestoresHead = plan.target == Target::Folder && configTiesHead(model).value_or(false);
    const auto keepsItsName = [&](const Weight& weight) {
        return !weight.isDropped &&
               !plan.edited.names.formerNames.contains(static_cast<size_t>(&weight - model.weights.data()));
    };
    std::vector<size_t> written;
    std::vector<std::string> repeated;
    for (size_t index = 0; index < model.weights.size(); ++index) {
        const Weight& weight = model.weights[index];
        const auto owner =
            weight.tiedTo.empty() ? model.weights.end() : std::ranges::find(model.weights, weight.tiedTo, &Weight::id);
        const bool sharesStorage = owner != model.weights.end() && owner->values->key() == weight.values->key();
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
        plan.target != Target::Folder && !quantization.empty()) {
        metadata[quantizationMetadataKey] = quantization.dump();
    }
    SortedJson owners;
    for (const Weight& weight : model.weights) {
        if (!weight.tiedTo.empty() && !weight.isDropped) {
            owners[weight.name] = std::ranges::find(model.weights, weight.tiedTo, &Weight::id)->name;
        }
    }
    metadata.erase(tiesMetadataKey);
    if (!owners.empty()) {
        metadata[tiesMetadataKey] = owners.dump();
    }
    return metadata;
}

void layOutFiles(ExportPlan& plan, const std::vector<std::vector<size_t>>& shards) {
    const Model& model = plan.edited.model;
    const auto metadata = metadataFor(plan);
    SortedJson weightMap;
    int64_t dataBytes = 0;
    for (const std::vector<size_t>& shard : shards) {
        std::vector<TensorEntry> entries;
        for (const size_t index : shard) {
            const std::vector<TensorEntry> stored = model.weights[index].writtenEntries();
            entries.insert(entries.end(), stored.begin(), stored.end());
            plan.placements[index] = {plan.files.size(), std::vector<int64_t>(stored.size())};
        }
        SafetensorsLayout layout = layOutSafetensors(entries, metadata);
        auto offset = layout.offsets.begin();
        for (const size_t index : shard) {
            std::ranges::generate(plan.placements[index].offsets, [&] { return *offset++; });
        }
        const std::string name =
            isAdapterFolder(model) ? adapterWeightsFileName : shardFileName(plan.files.size(), shards.size());
        for (const TensorEntry& entry : entries) {
            weightMap[entry.name] = name;
            dataBytes = checkedAdd(dataBytes, entry.bytes());
        }
        plan.files.push_back({name, std::move(layout.header), layout.fileBytes});
    }
    if (shards.size() > 1) {
        plan.shardIndex =
            SortedJson{{"metadata", {{"total_size", dataBytes}}}, {"weight_map", weightMap}}.dump(2) + "\n";
    }
}

void listLosses(ExportPlan& plan) {
    const Model& model = plan.edited.model;
    const Container& source = model.container;
    std::vector<std::string>& losses = plan.edited.losses;
    std::set<std::string> types;
    std::vector<std::string> dropped;
    for (size_t index = 0; index < model.weights.size(); ++index) {
        const Weight& weight = model.weights[index];
        if (weight.isDropped && !plan.edited.names.dropped.contains(index)) {
            dropped.push_back(weight.name);
        } else if (weight.isQuantized() && !weight.packing) {
            types.insert(weight.typeName());
        }
    }
    if (!types.empty()) {
        losses.push_back(fmt::format("{} cannot hold {}, so those weights are decoded to float32; cast them "
                                     "for a smaller file.",
                                     plan.pyTorch ? "The export" : "safetensors",
                                     listSome({types.begin(), types.end()})));
    }
    if (!dropped.empty()) {
        losses.push_back(fmt::format("The exported model has no use for {}, which are left out.", listSome(dropped)));
    }
    if (!source.plainValues.empty() && !plan.pyTorch) {
        losses.push_back(fmt::format("safetensors holds only tensors, so the other values under {} are left out.",
                                     listSome(source.plainValues)));
    }
    if (source.format->holdsCode) {
        losses.emplace_back("The export holds only tensors, so the TorchScript code is left out.");
    }
    if (model.translation) {
        losses.push_back(fmt::format(
            "The tensors keep {} names and row order, without the model's settings or "
            "tokenizer, so transformers cannot load them.",
            source.format->names == SourceFormat::Names::Any ? "their" : fmt::format("{}'s", source.format->title)));
    } else if (plan.target != Target::Folder && (model.hasConfig() || isAdapterFolder(model))) {
        losses.emplace_back(
            "A single file holds no config or tokenizer; export a folder to keep them with the weights.");
    }
    if (plan.target != Target::Folder || isAdapterFolder(model)) {
        return;
    }
    if (!model.hasConfig()) {
        losses.emplace_back("The source has no config.json, so transformers cannot load the folder until you add one.");
    }
    if (const std::string name = source.weightFiles.front()->path().filename().string();
        source.isFolder && !source.format->isSplitByRank && !isStandardWeightsName(name)) {
        losses.push_back(fmt::format(
            "The file {} gets the name that transformers gives a weight file, which another library may not look for.",
            name));
    }
}

} // namespace

int64_t ExportPlan::bytes() const {
    int64_t total = 0;
    for (const File& file : files) {
        total = checkedAdd(total, file.bytes);
    }
    return total;
}

ExportPlan planExport(EditedModel edited, Target target, int64_t shardBytes) {
    const Model& model = edited.model;
    target = resolved(target, model);
    for (const Weight& weight : model.weights) {
        if (weight.isNested() && !weight.isDropped && target != Target::PyTorch) {
            failAt(model.container.path,
                   "safetensors cannot hold the nested tensor '{}'; export a .pt file, or make it dense with "
                   "`pad --nested dense`.",
                   weight.name);
        }
    }
    if ((target == Target::Folder && model.translation) || (target == Target::Gguf && !isInGgufLayout(model))) {
        throw std::logic_error("The recipe was applied for another target.");
    }
    // PEFT reads an adapter from one file.
    shardBytes = target == Target::Folder && !isAdapterFolder(model) ? shardBytes : INT64_MAX;
    ExportPlan plan{std::move(edited), target, {}, {}, {}};
    plan.placements.resize(plan.edited.model.weights.size());
    if (target == Target::Gguf) {
        layOutGgufFile(plan);
        return plan;
    }
    if (target == Target::PyTorch) {
        layOutPyTorchFile(plan, metadataFor(plan));
    } else {
        layOutFiles(plan, cutIntoShards(plan.edited.model, weightsToWrite(plan), shardBytes));
    }
    listLosses(plan);
    return plan;
}

Target targetOf(const fs::path& output) {
    const std::string extension = lowerCase(output.extension().string());
    if (extension == ".gguf") {
        return Target::Gguf;
    }
    if (isOneOf(extension, {".pt", ".pth", ".bin"})) {
        return Target::PyTorch;
    }
    return extension == ".safetensors" ? Target::Safetensors : Target::Folder;
}

} // namespace ws
