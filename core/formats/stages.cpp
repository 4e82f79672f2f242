#include "formats/stages.h"

#include "base/staging.h"
#include "formats/folder_names.h"
#include "formats/format.h"
#include "formats/model_files.h"

namespace ws {
namespace {

template <typename Item>
void moveToEnd(std::vector<Item>& from, std::vector<Item>& to) {
    std::ranges::move(from, std::back_inserter(to));
}

void addStage(Job& job, const fs::path& file, const std::string& name, Checkpoint& checkpoint) {
    Checkpoint stage;
    readFileOfSet(job, file, stage);
    for (StoredTensor& tensor : stage.tensors) {
        tensor.name.insert(0, name + ".");
    }
    Container& container = checkpoint.container;
    moveToEnd(stage.tensors, checkpoint.tensors);
    moveToEnd(stage.container.weightFiles, container.weightFiles);
    moveToEnd(stage.container.checksummed, container.checksummed);
    moveToEnd(stage.container.imports, container.imports);
    moveToEnd(stage.container.damage, container.damage);
    moveToEnd(stage.container.warnings, container.warnings);
    container.countsAreUncertain = container.countsAreUncertain || stage.container.countsAreUncertain;
    container.stages.push_back(name);
    std::erase_if(container.sideFiles, [&](const auto& side) {
        const fs::path path = side.first;
        return path.parent_path() == name && looksLikeWeights(path.filename().string());
    });
}

} // namespace

void readStages(Job& job, const fs::path& folder, Checkpoint& checkpoint) {
    for (const std::string& name : modelSubfoldersOf(folder)) {
        for (const char* weights : {singleWeightsFileName, "pytorch_model.bin"}) {
            if (isTaken(folder / name / weights) && std::ranges::count(checkpoint.container.stages, name) == 0) {
                addStage(job, folder / name / weights, name, checkpoint);
            }
        }
    }
}

std::string_view stageOf(const Container& container, std::string_view name) {
    for (const std::string& stage : container.stages) {
        if (name.size() > stage.size() && name.starts_with(stage) && name[stage.size()] == '.') {
            return stage;
        }
    }
    return "";
}

} // namespace ws
