#include "export/target_writer.h"

#include "export/gguf_file.h"
#include "export/library.h"
#include "export/library_lines.h"
#include "export/losses.h"
#include "export/pytorch_file.h"
#include "export/safetensors_files.h"
#include "formats/gguf/reader.h"
#include "model/config.h"
#include "model/packed/encoder.h"

namespace ws {
namespace {

void planFolder(ExportPlan& plan, int64_t shardBytes) {
    Model& model = plan.edited.model;
    const ModelLibrary& library = libraryOf(model);
    if (std::ranges::any_of(model.weights,
                            [](const Weight& weight) { return weight.packing && weight.packing->encoder; })) {
        library.preparePacked(model, library.name);
    }
    plan.sideFiles = ownSideFiles(model.container);
    plan.leftBehind = otherNamesInFolder(model.container, plan.sideFiles);
    layOutSafetensorsFiles(plan, library.weightsStem, library.readsShards ? shardBytes : INT64_MAX);
    listLosses(plan);
}

void planSafetensors(ExportPlan& plan, int64_t /*shardBytes*/) {
    layOutSafetensorsFiles(plan, "model", INT64_MAX);
    listLosses(plan);
}

void planPyTorch(ExportPlan& plan, int64_t /*shardBytes*/) {
    layOutPyTorchFile(plan, metadataFor(plan));
    listLosses(plan);
}

void planGguf(ExportPlan& plan, int64_t /*shardBytes*/) {
    layOutGgufFile(plan);
    if (const ModelPtr& tower = plan.edited.mmproj) {
        plan.mmproj =
            std::make_shared<const ExportPlan>(planExport({*tower, plan.edited.backend, {}, {}}, Target::Gguf));
    }
}

std::vector<LoadingLine> folderLines(const ExportPlan& plan, const fs::path& output) {
    const Model& model = plan.edited.model;
    if (plan.edited.fitsConfig && model.container.metadata.contains(ownShapesMetadataKey)) {
        return ownShapeLines(plan, output);
    }
    return plan.edited.fitsConfig ? libraryOf(model).loadingLines(model, output) : std::vector<LoadingLine>();
}

std::vector<LoadingLine> safetensorsLines(const ExportPlan& /*plan*/, const fs::path& output) {
    return {{"PyTorch", fmt::format("safetensors.torch.load_file({})", quotedForPython(output))}};
}

std::vector<LoadingLine> pyTorchLines(const ExportPlan& plan, const fs::path& output) {
    // A jagged tensor loads only after further imports.
    if (std::ranges::any_of(plan.edited.model.weights, [](const Weight& weight) {
            return !weight.isDropped && weight.isNested() && weight.encoding->type == "nested_jagged";
        })) {
        return {};
    }
    return {{"PyTorch", fmt::format("torch.load({}, weights_only=True)", quotedForPython(output))}};
}

std::vector<LoadingLine> ggufLines(const ExportPlan& plan, const fs::path& output) {
    const Container& file = plan.edited.model.container;
    const Json* isCausal = ggufValue(file, asText(ggufValue(file, "general.architecture")) + ".attention.causal");
    if (!plan.edited.fitsConfig || isOneOf(asText(ggufValue(file, "tokenizer.ggml.model")), {"", "none"}) ||
        (isCausal != nullptr && !isTrue(isCausal))) {
        return {};
    }
    const std::string mmproj = plan.mmproj ? " --mmproj " + quotedForShell(mmprojPathFor(output)) : "";
    return {{"llama.cpp", "llama-cli -m " + quotedForShell(output) + mmproj}};
}

constexpr std::array targetWriters{
    TargetWriter{Target::Folder, planFolder, folderLines},
    TargetWriter{Target::Safetensors, planSafetensors, safetensorsLines},
    TargetWriter{Target::PyTorch, planPyTorch, pyTorchLines},
    TargetWriter{Target::Gguf, planGguf, ggufLines},
};

} // namespace

const TargetWriter& writerOf(Target target) {
    return *std::ranges::find(targetWriters, formatOf(target).id, &TargetWriter::id);
}

} // namespace ws
