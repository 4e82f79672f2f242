#include "export/plan.h"

#include "base/text.h"
#include "model/config.h"
#include "model/ties.h"

namespace ws {
namespace {

/// The weights to write. A folder leaves out a tied head, as `save_pretrained` does, but only one that is the
/// embedding's very storage: a separate copy might differ from it.
std::vector<size_t> weightsToWrite(ExportPlan& plan) {
    const Model& model = plan.edited.model;
    const bool loadingRestoresHead = plan.target == Target::Folder && configTiesHead(model).value_or(false);
    std::vector<size_t> written;
    std::vector<std::string> repeated;
    for (size_t index = 0; index < model.weights.size(); ++index) {
        const Weight& weight = model.weights[index];
        const auto owner =
            weight.tiedTo.empty() ? model.weights.end() : std::ranges::find(model.weights, weight.tiedTo, &Weight::id);
        const bool sharesStorage = owner != model.weights.end() && owner->values->key() == weight.values->key();
        if (sharesStorage && loadingRestoresHead && weight.role == Role::Head && owner->role == Role::Embedding) {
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
        const int64_t bytes = model.weights[index].storedBytes();
        if (used > 0 && bytes > shardBytes - used) {
            shards.emplace_back();
            used = 0;
        }
        shards.back().push_back(index);
        used += bytes;
    }
    return shards;
}

std::map<std::string, std::string> metadataFor(const Model& model) {
    std::map<std::string, std::string> metadata = model.container.metadata;
    metadata.emplace("format", "pt"); // transformers refuses a file without it.
    // Nothing else in a file says that these weights are the transposes of the unpacked model's.
    if (std::ranges::any_of(model.weights, [](const Weight& weight) { return weight.packing && weight.conv1d; })) {
        metadata[conv1dMetadataKey] = "true";
    }
    SortedJson owners;
    for (const Weight& weight : model.weights) {
        if (!weight.tiedTo.empty()) {
            owners[weight.name] = weight.tiedTo;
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
    const auto metadata = metadataFor(model);
    SortedJson weightMap;
    int64_t dataBytes = 0;
    for (const std::vector<size_t>& shard : shards) {
        std::vector<TensorEntry> entries;
        for (const size_t index : shard) {
            const std::vector<TensorEntry> stored = model.weights[index].storedEntries();
            entries.insert(entries.end(), stored.begin(), stored.end());
            plan.placements[index] = {plan.files.size(), std::vector<int64_t>(stored.size())};
        }
        SafetensorsLayout layout = layOutSafetensors(entries, metadata);
        auto offset = layout.offsets.begin();
        for (const size_t index : shard) {
            std::ranges::generate(plan.placements[index].offsets, [&] { return *offset++; });
        }
        const std::string name = shardFileName(plan.files.size(), shards.size());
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

void warnOfLosses(ExportPlan& plan) {
    const Model& model = plan.edited.model;
    std::vector<std::string>& warnings = plan.edited.warnings;
    if (!model.container.plainValues.empty()) {
        warnings.push_back(fmt::format("safetensors holds only tensors, so the other values under {} are left out.",
                                       listSome(model.container.plainValues)));
    }
    if (plan.target == Target::Folder && !model.hasConfig()) {
        warnings.emplace_back(
            "The source has no config.json, so transformers cannot load the folder until you add one.");
    }
    if (const std::string name = model.container.weightFiles.front()->path().filename().string();
        plan.target == Target::Folder && model.container.isFolder && !isStandardWeightsName(name)) {
        warnings.push_back(fmt::format(
            "The weights of {} are written under transformers' names, which another library may not look for.", name));
    }
    if (plan.target == Target::Safetensors && model.hasConfig()) {
        warnings.emplace_back(
            "A single file holds no config or tokenizer; export a folder to load the model in transformers.");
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
    const Container& source = edited.model.container;
    if (!source.unreadable.empty()) {
        failAt(source.path,
               "an export would lose the tensors that cannot be read ({}); make them dense in PyTorch first.",
               listSome(source.unreadable));
    }
    if (target == Target::Source) {
        target = source.isFolder ? Target::Folder : Target::Safetensors;
    }
    ExportPlan plan{std::move(edited), target, {}, {}, {}};
    plan.placements.resize(plan.edited.model.weights.size());
    layOutFiles(plan, cutIntoShards(plan.edited.model, weightsToWrite(plan),
                                    target == Target::Folder ? shardBytes : INT64_MAX));
    warnOfLosses(plan);
    return plan;
}

Target targetOf(const fs::path& output) {
    const std::string extension = lowerCase(output.extension().string());
    if (extension == ".pt" || extension == ".pth" || extension == ".bin" || extension == ".gguf") {
        failAt(output, "Weightscope does not write {} files; name a .safetensors file or a folder.",
               extension == ".gguf" ? "GGUF" : "PyTorch");
    }
    return extension == ".safetensors" ? Target::Safetensors : Target::Folder;
}

} // namespace ws
