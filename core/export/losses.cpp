#include "export/losses.h"

#include "export/library.h"
#include "formats/folder_names.h"

#include <set>

namespace ws {
namespace {

void listTensorLosses(ExportPlan& plan) {
    const Model& model = plan.edited.model;
    std::vector<std::string>& losses = plan.edited.losses;
    std::set<std::string> types;
    std::vector<std::string> dropped;
    std::vector<std::string> state;
    for (size_t index = 0; index < model.weights.size(); ++index) {
        const Weight& weight = model.weights[index];
        if (weight.isDropped && weight.role != Role::Part && !plan.edited.names.dropped.contains(index)) {
            (weight.role == Role::Optimizer ? state : dropped).push_back(weight.name);
        } else if (weight.isQuantized() && !weight.packing) {
            types.insert(weight.typeName());
        }
    }
    if (!types.empty()) {
        losses.push_back(fmt::format("{} cannot hold {}, so those weights are decoded to float32; cast them "
                                     "for a smaller file.",
                                     plan.format().holdsCheckpoints ? "The export" : "safetensors",
                                     listSome({types.begin(), types.end()})));
    }
    if (!dropped.empty()) {
        losses.push_back(fmt::format("The exported model has no use for {}, which are left out.", listSome(dropped)));
    }
    if (!state.empty()) {
        losses.push_back(fmt::format("The export holds the weights alone, so the optimizer's state is left out: {}. "
                                     "Export a .pt file to resume training.",
                                     listSome(state)));
    }
}

/// No library is known to load such a folder.
void listFolderLosses(ExportPlan& plan) {
    const Model& model = plan.edited.model;
    const Container& source = model.container;
    std::vector<std::string>& losses = plan.edited.losses;
    if (model.isOnlyComponents) {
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

void listLosses(ExportPlan& plan) {
    listTensorLosses(plan);
    const Model& model = plan.edited.model;
    const Container& source = model.container;
    const TargetFormat& format = plan.format();
    std::vector<std::string>& losses = plan.edited.losses;
    if (!source.plainValues.empty() && !format.holdsCheckpoints) {
        losses.push_back(fmt::format("safetensors holds only tensors, so the other values under {} are left out.",
                                     listSome(source.plainValues)));
    }
    if (source.format->holdsCode) {
        losses.push_back(
            fmt::format("The export holds only tensors, so the {} code is left out.", source.format->title));
    }
    if (model.translation) {
        losses.push_back(fmt::format(
            "The tensors keep {} names and row order, without the model's settings or "
            "tokenizer, so transformers cannot load them.",
            source.format->names == SourceFormat::Names::Any ? "their" : fmt::format("{}'s", source.format->title)));
    } else if (!format.isFolder() && (model.hasConfig() || source.sideFiles.contains(adapterConfigFileName))) {
        losses.emplace_back(
            "A single file holds no config or tokenizer; export a folder to keep them with the weights.");
    }
    if (format.isFolder() && libraryOf(model).name.empty()) {
        listFolderLosses(plan);
    }
}

} // namespace ws
