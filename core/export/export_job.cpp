#include "export/export_job.h"

#include "base/text.h"
#include "compute/backend.h"
#include "compute/loader.h"
#include "export/change_report.h"
#include "export/writer.h"
#include "hardware/gpu_memory.h"
#include "model/translation/folder_tokenizer.h"

#include <spdlog/spdlog.h>

namespace ws {

ExportPlan planFor(Job& job, const Model& source, Recipe recipe, Target target, const BackendPtr& backend,
                   int64_t shardBytes) {
    recipe.target = target;
    EditedModel edited = applyRecipe(job, source, recipe, backend);
    // Only an export needs it, so a tokenizer that cannot be translated stops no preview.
    if (source.translation && formatOf(recipe.targetFor(source)).isFolder()) {
        std::ranges::move(addFolderTokenizer(job, edited.model, source.container), std::back_inserter(edited.losses));
    }
    return planExport(std::move(edited), target, shardBytes);
}

Written exportModel(Job& job, const Model& source, const Recipe& recipe, const std::string& device,
                    const fs::path& output, int64_t shardBytes, bool replace) {
    const Target target = targetOf(output);
    const GpuPeakWatch watch(device);
    const BackendPtr backend = chooseBackend(DeviceRequest::parse(device), job.threads());
    const ExportPlan plan = planFor(job, source, recipe, target, backend, shardBytes);
    Written written{{}, plan.edited.valueWarnings(job), loadingLines(plan, output)};
    const bool canMeasure = canMeasureOutput(job, source, plan.edited.model); // It reads, which may fail.
    const std::optional<HeldOutDamage> heldOut = measureHeldOut(job, source, recipe, plan.edited);
    const Outcome outcome = writeExport(job, source, plan, output, replace);
    std::ranges::copy(outcome.warnings, std::back_inserter(written.warnings));
    written.summary = fmt::format(
        "Wrote {} to {}, computed on {}. It was reopened, and is as planned.", plan.sizeText(),
        output.string() + (plan.mmproj ? " and " + mmprojPathFor(output).string() : ""), plan.edited.device());
    for (const std::string& note : outcome.notes) {
        written.summary += " " + note;
    }
    if (const std::string removed = removalText(source, plan.edited); !removed.empty()) {
        written.summary += " Removed " + removed + ".";
    }
    if (heldOut) {
        written.summary += fmt::format(" Its output has {}.", heldOut->text());
    } else if (isLossy(plan.edited, outcome)) {
        written.summary +=
            canMeasure
                ? " The export did not measure the model's output; the Evaluate page does."
                : " The model's output was not measured, and Weightscope cannot run it beside the original; compare "
                  "the two on your own data.";
    }
    if (const std::string note = backend->note(); !note.empty()) {
        written.summary += " " + note;
    }
    spdlog::info("{}", written.summary);
    for (const std::string& warning : written.warnings) {
        spdlog::warn("{}", warning);
    }
    std::ranges::copy(backend->warnings(), std::back_inserter(written.warnings));
    return written;
}

} // namespace ws
