#include "study/experiments/experiment_recorder.h"

#include "base/paths.h"
#include "base/unicode.h"
#include "compute/loader.h"
#include "edit/evaluated.h"
#include "edit/recipe_backup.h"
#include "export/plan.h"
#include "inference/network.h"
#include "model/counts.h"
#include "tokenizer/texts.h"

#include <spdlog/spdlog.h>

namespace ws {
namespace {

std::string firstWordsOf(std::string_view text) {
    constexpr size_t longest = 32;
    std::string words(text.substr(0, text.size() > longest ? startOfCharacter(text, longest) : text.size()));
    std::ranges::replace(words, '\n', ' ');
    return fmt::format("“{}{}”", asUtf8(words), text.size() > longest ? "…" : "");
}

/// The same for a run that must give the same result, so that it replaces the earlier one.
std::string idOf(const Experiment& experiment, Recipe evaluated) {
    std::erase_if(evaluated.steps, [](const Step& step) { return !step.enabled; });
    KeyBuilder inputs;
    for (const fs::path& path : evaluated.inputs()) {
        std::error_code absent;
        inputs.add(fs::last_write_time(path, absent).time_since_epoch().count());
        for (const fs::directory_entry& entry : fs::directory_iterator(path, absent)) {
            inputs.add(entry.last_write_time(absent).time_since_epoch().count());
        }
    }
    const ExperimentData& data = experiment.data;
    constexpr size_t digits = 12;
    return hexOf(makeKey("experiment", experimentVersion, experiment.weightsHash, data.hash, data.context, data.dtype,
                         recipeText({evaluated}), inputs.finish()))
        .substr(0, digits);
}

void measureSize(Job& job, const Model& source, const Recipe& recipe, const DeviceRequest& device,
                 Experiment& experiment) {
    EditedModel edited = applyRecipe(job, source, recipe, previewBackend(device));
    for (const Weight& weight : edited.model.weights) {
        experiment.parameters += weight.isDropped ? 0 : parametersIn(weight);
        experiment.bytes += weight.isDropped || !weight.tiedTo.empty() ? 0 : weight.writtenBytes();
    }
    try {
        experiment.bytes = planExport(std::move(edited), recipe.target).bytes();
    } catch (const Error& error) {
        spdlog::debug("The experiment's size is that of its tensors. {}", error.what());
    }
}

} // namespace

ExperimentRecorder::ExperimentRecorder(ModelPtr model, std::string_view text, RunSettings settings,
                                       std::optional<Target> previewed)
    : model_(std::move(model)), text_(text), settings_(settings), previewed_(previewed) {}

ExperimentRecorder::ExperimentRecorder(ModelPtr model, const Examples& examples, RunSettings settings,
                                       std::optional<Target> previewed)
    : model_(std::move(model)), examples_(&examples), settings_(settings), previewed_(previewed) {}

ExperimentData ExperimentRecorder::describeData(Job& job) const {
    if (examples_ == nullptr) {
        return {"text", hexOf(makeKey("text", text_)),
                text_ == builtInEvaluationText() ? "The built-in text" : firstWordsOf(text_), std::ssize(text_),
                settings_.context.value_or(std::min(usualContext, networkOf(job, *model_).context))};
    }
    const bool isTable = examples_->kind == ExampleKind::Texts;
    Key key;
    for (int64_t index = 0; const Example& example : examples_->items) {
        job.throwIfCancelled();
        std::string content = example.input;
        if (!isTable) {
            const InputFile picture(examples_->pathOf(index++));
            content = picture.readString(0, picture.size());
        }
        key = makeKey("example", key, content, example.label);
    }
    return {isTable ? "table" : "images", hexOf(key), asUtf8(realPath(examples_->source).filename().string()),
            examples_->size(), isTable ? settings_.context.value_or(0) : 0};
}

std::vector<std::string> ExperimentRecorder::warningsOf(const Recipe& recipe, const RunReport& run) const {
    std::vector<std::string> warnings;
    std::ranges::transform(run.warnings, std::back_inserter(warnings), asUtf8);
    const auto usesTheExamples = [&](const Step& step) {
        const CalibrationSettings* settings = step.calibration();
        return settings != nullptr && realPath(settings->path()) == realPath(examples_->source);
    };
    std::optional<std::string> flattery;
    if (examples_ == nullptr) {
        flattery = calibrationWarning(recipe, text_);
    } else if (std::ranges::any_of(recipe.steps, usesTheExamples)) {
        flattery = "The recipe is calibrated on the examples that it is evaluated on, which flatters the result.";
    }
    if (flattery && std::ranges::count(warnings, *flattery) == 0) {
        warnings.insert(warnings.begin(), *flattery);
    }
    return warnings;
}

std::optional<Experiment> ExperimentRecorder::keep(Job& job, const Recipe& recipe, const Evaluation& evaluation) {
    return keep(job, recipe, previewed_, {.perplexity = evaluation.original}, evaluation.edited, evaluation.run);
}

std::optional<Experiment> ExperimentRecorder::keep(Job& job, const Recipe& recipe,
                                                   const ExampleEvaluation& evaluation) {
    return keep(job, recipe, previewed_, evaluation.original, evaluation.edited, evaluation.run);
}

void ExperimentRecorder::keepNewestPoint(Job& job, const Sweep& sweep) {
    // A sweep gathers the warnings of all its points, after those of the original.
    const size_t earlier = std::exchange(seenWarnings_, sweep.run.warnings.size());
    sharedWarnings_ = sweep.points.empty() ? seenWarnings_ : sharedWarnings_;
    if (std::exchange(sweptPoints_, sweep.points.size()) >= sweep.points.size()) {
        return;
    }
    RunReport run = sweep.run;
    run.warnings.erase(run.warnings.begin() + static_cast<ptrdiff_t>(sharedWarnings_),
                       run.warnings.begin() + static_cast<ptrdiff_t>(earlier));
    if (const SweepPoint& point = sweep.points.back(); point.refusal.empty()) {
        keep(job, point.recipe, sweep.axis == SweepAxis::Sparsity ? previewed_ : std::nullopt, sweep.original,
             point.damage, run);
    }
}

std::optional<Experiment> ExperimentRecorder::keep(Job& job, const Recipe& recipe, std::optional<Target> previewed,
                                                   const Baseline& original, const std::optional<Damage>& edited,
                                                   const RunReport& run) {
    if (!edited || std::ranges::none_of(recipe.steps, &Step::enabled)) {
        return std::nullopt;
    }
    std::optional<Experiment> result;
    try {
        const ExperimentStore store(model_);
        const auto now = std::chrono::system_clock::now().time_since_epoch();
        Experiment experiment{.time = std::chrono::duration_cast<std::chrono::milliseconds>(now).count(),
                              .model = RecipeOrigin::of(*model_),
                              .weightsHash = store.weightsHash(job),
                              .originalBytes = weightFileBytes(*model_),
                              .recipe = withWholePaths(recipe),
                              .data = data_ ? *data_ : data_.emplace(describeData(job)),
                              .original = original,
                              .edited = *edited,
                              .warnings = warningsOf(recipe, run)};
        experiment.model.path = recordedPathOf(*model_);
        experiment.data.dtype = run.precision;
        const auto aimed = [&](Recipe each) {
            each.target = previewed.value_or(each.target);
            each.target = each.targetFor(*model_);
            return each;
        };
        measureSize(job, *model_, aimed(recipe), settings_.device, experiment);
        experiment.id = idOf(experiment, aimed(experiment.recipe));
        store.write(result.emplace(std::move(experiment)));
    } catch (const Cancelled&) {
        throw;
    } catch (const std::exception& error) {
        warning_ = fmt::format("The result is not kept as an experiment. {}", describe(error));
        spdlog::warn("{}", warning_);
    }
    return result;
}

} // namespace ws
