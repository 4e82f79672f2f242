#include "export/change_report.h"

#include "base/read_failure.h"
#include "base/text.h"
#include "compute/backend.h"
#include "hardware/load_problem.h"
#include "inference/encoders/encoder_network.h"
#include "model/counts.h"
#include "tokenizer/texts.h"
#include "tokenizer/tokenizer_file.h"

namespace ws {

std::string removalText(const Model& source, const EditedModel& edited) {
    const Removals& removals = edited.removals;
    if (removals.parameters == 0) {
        return {};
    }
    return fmt::format("{}{}{} ({})", join(removals.parts, "; "), removals.parts.empty() ? "" : ": ",
                       countOf(removals.parameters, "parameter"),
                       formatPercent(removals.parameters, countParameters(source).total));
}

std::optional<double> reportedError(const EditedModel& edited, size_t index, const Change& change) {
    const bool onlyLostEntries = edited.removals.entries.contains(index) && change.squaredError == 0;
    return onlyLostEntries ? std::nullopt : std::optional(change.rmse());
}

bool hasValueTotals(const EditedModel& edited, const Outcome& outcome) {
    return outcome.alteredCount > 0 && (edited.removals.parameters == 0 || outcome.alteredTotal.squaredError > 0);
}

bool isLossy(const EditedModel& edited, const Outcome& outcome) {
    return edited.removals.parameters > 0 || outcome.alteredTotal.squaredError > 0;
}

bool canMeasureOutput(Job& job, const Model& source, const Model& edited) {
    try {
        const std::optional<ExampleKind> kind = exampleKindOf(source);
        if (kind != ExampleKind::Pictures && !findTokenizerFile(source.container) &&
            !source.container.format->isSelfContained) {
            return false;
        }
        if (!kind) {
            return networkOf(job, edited).vocabulary >= networkOf(job, source).vocabulary;
        }
        encoderOf(job, source);
        encoderOf(job, edited);
        return true;
    } catch (const ReadFailure&) {
        throw;
    } catch (const Error&) {
        return false;
    }
}

std::optional<Evaluation> measureHeldOut(Job& job, const Model& source, const Recipe& recipe,
                                         const EditedModel& edited) {
    const bool hasMatrix = recipe.quantizes() && !recipe.quantization()->imatrix.empty();
    if ((!recipe.calibrates() && !hasMatrix) || recipe.keepsMasks || exampleKindOf(source) ||
        !canMeasureOutput(job, source, edited.model)) {
        return std::nullopt;
    }
    try {
        const bool hasGpu = edited.backend->mayUseGpu();
        return evaluate(job, source, &edited.model, builtInEvaluationText(),
                        {{hasGpu ? DeviceRequest::Kind::Auto : DeviceRequest::Kind::Cpu}});
    } catch (const ProblemError&) {
        return std::nullopt; // A matrix from a file needs no engine.
    }
}

std::string heldOutText(const Evaluation& evaluation) {
    const Damage damage = evaluation.edited.value_or(Damage());
    return fmt::format("KL {:.4f} and the same top token {:.1f}% of the time, on {}", damage.meanDivergence,
                       100 * damage.topAgreement, countOf(evaluation.scored, "held-out token"));
}

} // namespace ws
