#include "model/components.h"

#include "base/paths.h"
#include "formats/folder.h"
#include "formats/model_files.h"
#include "formats/side_files.h"
#include "model/classify.h"
#include "model/config.h"

namespace ws {
namespace {

void addComponent(Model& pipeline, const std::string& folder, Model component) {
    Container& container = pipeline.container;
    container.format = container.weightFiles.empty() ? component.container.format : container.format;
    container.includeFilesOf(component.container);
    for (const std::string& warning : component.container.warnings) {
        container.warnings.push_back(fmt::format("{}: {}", folder, warning));
    }
    container.countsAreUncertain = container.countsAreUncertain || component.container.countsAreUncertain;
    container.components.push_back(folder);
    container.componentMetadata[folder] = component.container.metadata;
    if (!component.container.exportRefusal.empty()) {
        container.exportRefusal = component.container.exportRefusal;
    }
    if (!component.foreignQuantization.empty()) {
        pipeline.foreignQuantization = component.foreignQuantization;
    }
    for (Weight& weight : component.weights) {
        for (std::string* name : {&weight.id, &weight.name, &weight.tiedTo}) {
            name->insert(0, name->empty() ? "" : folder + ".");
        }
        pipeline.weights.push_back(std::move(weight));
    }
}

bool isClassWithoutWeights(const std::string& name) {
    return std::ranges::any_of(std::array{"Tokenizer", "Scheduler", "Processor", "Extractor", "Backend", "Guidance"},
                               [&](const char* word) { return contains(name, word); });
}

} // namespace

std::optional<Model> emptyPipelineAt(const fs::path& path) {
    const bool isListing = isOneOf(path.filename().string(), {pipelineIndexFileName, stageListFileName});
    const fs::path folder = isListing ? folderOf(path) : path;
    if (!isFolder(folder) || !isTaken(path) ||
        (!isFile(folder / pipelineIndexFileName) && (!isFile(folder / stageListFileName) || holdsWeights(folder)))) {
        return std::nullopt;
    }
    Model model;
    model.isOnlyComponents = model.container.isFolder = true;
    model.container.path = path;
    findSideFiles(folder, {}, model.container);
    model.modelType = asText(member(readConfig(model, pipelineIndexFileName), "_class_name"));
    // One beside the components would describe none of them.
    model.container.sideFiles.erase(configFileName);
    return model;
}

void addComponents(Model& model, const std::function<Model(const fs::path&)>& open) {
    const SideFile* listing = sideFile(model.container, stageListFileName);
    listing = listing == nullptr && model.isOnlyComponents ? sideFile(model.container, pipelineIndexFileName) : listing;
    if (listing == nullptr) {
        return;
    }
    const fs::path root = folderOf(listing->source);
    for (const std::string& folder : modelSubfoldersOf(root)) {
        if (holdsWeights(root / folder) && !model.container.componentMetadata.contains(folder)) {
            addComponent(model, folder, open(root / folder));
        }
    }
    if (model.weights.empty()) {
        failAt(root, "none of the components that it lists holds weights; download them into their folders.");
    }
    for (const auto& [folder, className] : pipelineClassesOf(root)) {
        if (!isClassWithoutWeights(className) && !model.container.componentMetadata.contains(folder)) {
            model.container.doubt(
                fmt::format("The pipeline's {} has no weights here, so the counts leave it out.", folder));
        }
    }
}

std::pair<Model, std::vector<size_t>> componentAlone(const Model& pipeline, const std::string& folder) {
    const Container& whole = pipeline.container;
    Model model;
    model.container.path = (isFolder(whole.path) ? whole.path : folderOf(whole.path)) / folder;
    model.container.isFolder = true;
    model.container.weightFiles = whole.weightFiles;
    model.container.metadata = whole.componentMetadata.at(folder);
    for (const auto& [name, file] : whole.sideFiles) {
        if (name.starts_with(folder + "/")) {
            model.container.sideFiles[name.substr(folder.size() + 1)] = file;
        }
    }
    std::vector<size_t> positions;
    for (size_t position = 0; position < pipeline.weights.size(); ++position) {
        if (componentFolderOf(whole, pipeline.weights[position].name) == folder) {
            positions.push_back(position);
            model.weights.emplace_back(pipeline.weights[position]).name.erase(0, folder.size() + 1);
        }
    }
    identifyArchitecture(model, readConfig(model));
    return {std::move(model), std::move(positions)};
}

void replaceComponent(Model& pipeline, const std::string& folder, const Model& component,
                      const std::vector<size_t>& positions) {
    Container& whole = pipeline.container;
    whole.componentMetadata[folder] = component.container.metadata;
    std::erase_if(whole.sideFiles, [&](const auto& file) { return file.first.starts_with(folder + "/"); });
    for (const auto& [name, file] : component.container.sideFiles) {
        whole.sideFiles[fmt::format("{}/{}", folder, name)] = file;
    }
    for (size_t index = 0; index < component.weights.size(); ++index) {
        Weight& weight =
            index < positions.size() ? pipeline.weights[positions[index]] : pipeline.weights.emplace_back();
        weight = component.weights[index];
        weight.name.insert(0, folder + ".");
    }
}

} // namespace ws
