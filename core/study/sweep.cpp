#include "study/sweep.h"

#include "edit/evaluated.h"
#include "export/forecast.h"
#include "study/tradeoff.h"

namespace ws {
namespace {

// Beyond this sparsity, a language model's output is too poor to measure.
constexpr int highestPercent = 80;
constexpr int percentStep = 10;
constexpr std::array mainTypes{"q8_0", "q6_k", "q5_k_m", "q4_k_m", "q4_0", "q3_k_m",
                               "q2_k", "int8", "nf4",    "fp8",    "w4a16"};

Recipe withAmount(Recipe recipe, double amount) {
    if (const std::optional<size_t> last = lastPruningStep(recipe)) {
        std::get<PruneStep>(recipe.steps[*last].edit).amount = {amount};
    } else {
        const PruneStep step{.amount = {amount}};
        recipe.steps.insert(recipe.steps.begin() + static_cast<ptrdiff_t>(recipe.positionFor(step)), {step});
    }
    return recipe;
}

void adoptReport(RunReport& report, RunReport newer) {
    std::vector<std::string> warnings = std::move(report.warnings);
    for (const std::string& warning : newer.warnings) {
        if (std::ranges::count(warnings, warning) == 0) {
            warnings.push_back(warning);
        }
    }
    report = std::move(newer);
    report.warnings = std::move(warnings);
}

/// `sweep` has the original's figures, and `measure` evaluates an edited model.
template <typename Measure>
Sweep measurePoints(Job& job, const Model& source, const Recipe& recipe, Sweep sweep, const Measure& measure,
                    const DeviceRequest& device, const std::function<void(const Sweep&)>& onProgress,
                    std::optional<Target> previewed) {
    std::vector<SweepPoint> points = sweepPoints(recipe, sweep.axis);
    sweep.pointCount = points.size();
    const auto report = [&] {
        if (onProgress) {
            onProgress(sweep);
        }
    };
    report();
    sweep.points.reserve(points.size());
    for (SweepPoint& point : points) {
        job.throwIfCancelled();
        try {
            Recipe measured = point.recipe;
            measured.target = sweep.axis == SweepAxis::Sparsity ? previewed.value_or(measured.target) : measured.target;
            point.bytes =
                planExport(applyRecipe(job, source, measured, cpuBackend()), measured.targetFor(source)).bytes();
            const auto evaluation = measure(modelToEvaluate(job, source, measured, device).model);
            point.damage = evaluation.edited.value_or(Damage());
            adoptReport(sweep.run, evaluation.run);
        } catch (const FileChanged&) {
            throw;
        } catch (const Error& error) {
            point.refusal = error.what();
        }
        sweep.points.push_back(std::move(point));
        report();
    }
    return sweep;
}

} // namespace

std::vector<SweepPoint> sweepPoints(const Recipe& recipe, SweepAxis axis) {
    std::vector<SweepPoint> points;
    if (axis == SweepAxis::Sparsity) {
        for (int percent = 0; percent <= highestPercent; percent += percentStep) {
            const double amount = percent / 100.0;
            points.push_back({Amount{amount}.text(), withAmount(recipe, amount), amount});
        }
    } else {
        for (const char* name : mainTypes) {
            const QuantizationType& type = requireQuantizationType(name);
            points.push_back({std::string(type.label), withQuantization(recipe, type)});
        }
    }
    return points;
}

Sweep measureSweep(Job& job, const Model& source, const Recipe& recipe, SweepAxis axis, std::string_view text,
                   const RunSettings& settings, const std::function<void(const Sweep&)>& onProgress,
                   std::optional<Target> previewed) {
    // A problem with the model, the text or the settings fails here, once, and not as a refusal of each point.
    const Evaluation alone = evaluate(job, source, nullptr, text, settings);
    Sweep sweep{axis, {.perplexity = alone.original}, 0, {}, alone.run};
    if (const std::optional<std::string> warning = calibrationWarning(recipe, text)) {
        sweep.run.warnings.push_back(*warning);
    }
    const auto measure = [&](const Model& edited) { return evaluate(job, source, &edited, text, settings); };
    return measurePoints(job, source, recipe, std::move(sweep), measure, settings.device, onProgress, previewed);
}

Sweep measureSweep(Job& job, const Model& source, const Recipe& recipe, SweepAxis axis, const Examples& examples,
                   const RunSettings& settings, const std::function<void(const Sweep&)>& onProgress,
                   std::optional<Target> previewed) {
    const ExampleEvaluation alone = evaluateExamples(job, source, nullptr, examples, settings);
    const auto measure = [&](const Model& edited) {
        return evaluateExamples(job, source, &edited, examples, settings);
    };
    return measurePoints(job, source, recipe, {axis, alone.original, 0, {}, alone.run}, measure, settings.device,
                         onProgress, previewed);
}

bool isSameSweep(const Recipe& swept, const Recipe& recipe, SweepAxis axis) {
    const std::vector<SweepPoint> points = sweepPoints(swept, axis);
    // A point may have lost an option that its type lacks, and a sweep from there would not get it back.
    return std::ranges::count(points, recipe, &SweepPoint::recipe) > 0 ||
           std::ranges::equal(points, sweepPoints(recipe, axis), {}, &SweepPoint::recipe, &SweepPoint::recipe);
}

} // namespace ws
