#include "export/plan.h"

#include "edit/quantize/llama_target.h"
#include "export/target_writer.h"

namespace ws {

int64_t ExportPlan::bytes() const {
    int64_t total = mmproj ? mmproj->bytes() : 0;
    for (const File& file : files) {
        total = checkedAdd(total, file.bytes);
    }
    return total;
}

std::map<std::string, int64_t> ExportPlan::sideFileBytes() const {
    std::map<std::string, int64_t> sizes;
    for (const auto& [name, file] : sideFiles) {
        sizes[name] = file.text ? std::ssize(*file.text) : InputFile(file.source).size();
    }
    return sizes;
}

int64_t ExportPlan::totalBytes() const {
    int64_t total = bytes();
    for (const auto& file : sideFileBytes()) {
        total = checkedAdd(total, file.second);
    }
    return total;
}

std::string ExportPlan::sizeText() const {
    const int64_t count = std::ssize(files) + std::ssize(sideFiles) + (mmproj ? 1 : 0);
    return sideFiles.empty() && !mmproj ? formatBytes(bytes())
                                        : fmt::format("{} in {}", formatBytes(totalBytes()), countOf(count, "file"));
}

std::string ExportPlan::leftBehindText() const {
    return leftBehind.empty()
               ? ""
               : fmt::format("Not copied, since the exported model does not need them: {}.", listFiles(leftBehind));
}

fs::path mmprojPathFor(const fs::path& output) {
    return output.parent_path() / ("mmproj-" + output.filename().string());
}

std::string listFiles(const std::vector<std::string>& names) {
    constexpr ptrdiff_t shown = 40;
    return std::ssize(names) <= shown
               ? join(names, ", ")
               : fmt::format("{} and {} more", join({names.begin(), names.begin() + shown}, ", "),
                             std::ssize(names) - shown);
}

ExportPlan planExport(EditedModel edited, Target target, int64_t shardBytes) {
    const Model& model = edited.model;
    const TargetFormat& format = formatOf(resolved(target, model));
    for (const Weight& weight : model.weights) {
        if (weight.isNested() && !weight.isDropped && !format.holdsCheckpoints) {
            failAt(model.container.path,
                   "safetensors cannot hold the nested tensor '{}'; export a .pt file, or make it dense with "
                   "a padding step.",
                   weight.name);
        }
    }
    if ((format.layout == TargetFormat::Layout::Transformers && model.translation) ||
        (format.hasGgufLayout() && !isInGgufLayout(model))) {
        throw std::logic_error("The recipe was applied for another target.");
    }
    ExportPlan plan{std::move(edited), format.id};
    plan.placements.resize(plan.edited.model.weights.size());
    writerOf(plan.target).layOut(plan, shardBytes);
    return plan;
}

} // namespace ws
