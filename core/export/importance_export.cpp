#include "export/importance_export.h"

#include "base/staging.h"
#include "base/text.h"
#include "compute/loader.h"
#include "edit/quantize/calibrated.h"
#include "export/destination.h"

namespace ws {

WrittenImportance exportImportance(Job& job, const Model& source, Recipe recipe, const CalibrationSettings& settings,
                                   const std::string& device, const fs::path& output, bool replace) {
    settings.validate();
    if (lowerCase(output.extension().string()) != ".gguf") {
        fail<UsageError>("An importance matrix is a GGUF; give it a name that ends in .gguf.");
    }
    std::vector<fs::path> inputs = recipe.inputs();
    if (!settings.path().empty()) {
        inputs.emplace_back(settings.path());
    }
    requireApartFromSource(source.container, output);
    requireApartFromInputs(inputs, output);
    requireWritableFile(output, replace);
    std::erase_if(recipe.steps, [](const Step& step) { return std::holds_alternative<QuantizeStep>(step.edit); });
    recipe.target = Target::Gguf;
    recipe.keepsMasks = false;
    const BackendPtr backend = chooseBackend(DeviceRequest::parse(device), job.threads());
    Draft draft{job, applyRecipe(job, source, recipe, backend).model, backend};
    const CalibrationPtr calibration = calibrationFor(draft, draft.model, settings);
    ImportanceMatrix matrix = measuredImportance(calibration);
    int64_t tokens = 0;
    for (const auto& [name, entry] : matrix.entries) {
        tokens = std::max(tokens, std::ranges::max(readAllIntegers(job, *entry.counts)));
    }
    // llama-quantize copies this into the models that it writes, so it is never a path.
    matrix.datasets = {"weightscope:" + matrix.hash};
    matrix.chunkCount = ceilDiv(tokens, matrix.chunkSize);
    writeImportanceMatrix(job, matrix, output, replace);
    return {std::ssize(matrix.entries), tokens, matrix.hash,
            fmt::format("Wrote the importance of {} to {}, from {} of {}.",
                        countOf(std::ssize(matrix.entries), "tensor"), output.string(), countOf(tokens, "token"),
                        calibration->dataName()),
            std::move(draft.warnings)};
}

} // namespace ws
