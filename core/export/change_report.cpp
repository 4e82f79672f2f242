#include "export/change_report.h"

#include "base/read_failure.h"
#include "base/text.h"
#include "compute/backend.h"
#include "hardware/load_problem.h"
#include "inference/calibration/calibration.h"
#include "inference/evaluation/evaluate_examples.h"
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

std::optional<HeldOutDamage> measureHeldOut(Job& job, const Model& source, const Recipe& recipe,
                                            const EditedModel& edited) {
    const bool hasMatrix = recipe.quantizes() && !recipe.quantization()->imatrix.empty();
    if ((!recipe.calibrates() && !hasMatrix) || recipe.keepsMasks || !canMeasureOutput(job, source, edited.model)) {
        return std::nullopt;
    }
    const RunSettings settings{.device = DeviceRequest::parse(edited.backend->request()), .fallsBackToCpu = true};
    const std::optional<ExampleKind> kind = exampleKindOf(source);
    try {
        if (!kind) {
            const Evaluation result = evaluate(job, source, &edited.model, builtInEvaluationText(), settings);
            return HeldOutDamage{result.edited.value_or(Damage()), result.scored, "token"};
        }
        for (const Step& step : recipe.steps) {
            if (const CalibrationSettings* data = step.calibration(); data != nullptr && data->path() != data->text) {
                Examples examples = heldOutPartOf(readExamples(job, *kind, data->path()));
                // Calibrating takes any labels, and so must this.
                std::ranges::for_each(examples.items, [](Example& example) { example.label.clear(); });
                if (!examples.items.empty()) {
                    return HeldOutDamage{
                        evaluateExamples(job, source, &edited.model, examples, settings).edited.value_or(Damage()),
                        examples.size(), "example"};
                }
            }
        }
    } catch (const ProblemError&) {
        return std::nullopt; // A matrix from a file needs no engine.
    }
    return std::nullopt;
}

std::string HeldOutDamage::text() const {
    const std::string figures =
        damage.cosine ? fmt::format("cosine {:.4f}", *damage.cosine)
                      : fmt::format("KL {:.4f} and the same {} {:.1f}% of the time", damage.meanDivergence,
                                    unit == "token" ? "top token" : "answer", 100 * damage.topAgreement);
    return fmt::format("{}, on {}", figures, countOf(count, fmt::format("held-out {}", unit)));
}

} // namespace ws
