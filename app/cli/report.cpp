#include "output.h"
#include "running.h"

#include "base/staging.h"
#include "base/system.h"
#include "edit/evaluated.h"
#include "export/destination.h"
#include "inference/encoders/encoder_network.h"
#include "inference/engine/engine.h"
#include "study/experiments/experiment_recorder.h"
#include "study/report/report.h"

#include <spdlog/spdlog.h>

namespace ws::cli {
namespace {

Baseline baselineIn(const Evaluation& evaluation) {
    return {.perplexity = evaluation.original};
}

Baseline baselineIn(const ExampleEvaluation& evaluation) {
    return evaluation.original;
}

/// Moves the recipes that can be evaluated from `contents.recipes` to the result.
template <typename Sample>
std::vector<Experiment> evaluateRecipes(Job& job, const Arguments& arguments, const Sample& sample,
                                        ReportContents& contents) {
    const Model& source = *contents.model;
    const RunSettings settings = runSettingsFrom(arguments);
    const auto run = [&](const Model* edited) {
        if constexpr (std::is_same_v<Sample, Examples>) {
            return evaluateExamples(job, source, edited, sample, settings);
        } else {
            return evaluate(job, source, edited, sample, settings);
        }
    };
    ExperimentRecorder recorder(contents.model, sample, settings);
    std::vector<Experiment> experiments;
    for (UnevaluatedRecipe& given : std::exchange(contents.recipes, {})) {
        const Model edited = editedBy(job, source, given.recipe, arguments);
        if constexpr (!std::is_same_v<Sample, Examples>) {
            if (const std::optional<std::string> warning = calibrationWarning(given.recipe, sample)) {
                spdlog::warn("{}", *warning);
            }
        }
        try {
            const auto evaluation = run(&edited);
            warnOfAll(evaluation.run.warnings);
            if (std::optional<Experiment> experiment = recorder.keep(job, given.recipe, evaluation)) {
                experiment->name = given.name;
                experiments.push_back(std::move(*experiment));
                continue;
            }
            given.reason = given.recipe.summaries().empty() ? "it has no steps." : recorder.warning();
        } catch (const UsageError&) {
            throw;
        } catch (const Error& error) {
            // A fault of the data or of the model itself fails here.
            contents.original = baselineIn(run(nullptr));
            spdlog::warn("{} is not evaluated. {}", given.name, error.what());
            given.reason = error.what();
        }
        contents.recipes.push_back(std::move(given));
    }
    if (experiments.empty() && !contents.original) {
        contents.original = baselineIn(run(nullptr));
    }
    return experiments;
}

/// Empty if the recipes can be evaluated without further options.
std::string whyNotEvaluated(Job& job, const Model& model) {
    const std::string why =
        Engine::isInstalled(moduleFolder()) ? whyNotRunnable(job, model) : "LibTorch is not installed.";
    return !why.empty() ? why : exampleKindOf(model) ? "no examples were given." : "";
}

void writeReport(Job& job, const Arguments& arguments) {
    const auto dataOptions = std::ranges::count_if(std::array{"--text", "--table", "--images"},
                                                   [&](const char* name) { return arguments.has(name); });
    if (dataOptions > 1) {
        fail<UsageError>("Give one of --text, --table and --images.");
    }
    const fs::path output = arguments.text("--output");
    ReportContents contents{.model = openAndWarn(job, arguments.text("PATH")),
                            .readsValues = !arguments.has("--no-values"),
                            .showsPrivate = arguments.has("--include-private")};
    requireApartFromSource(contents.model->container, output);
    requireWritableFile(output, arguments.has("--force"));
    const std::string refusal =
        dataOptions == 0 && arguments.has("--recipe") ? whyNotEvaluated(job, *contents.model) : "";
    for (const std::string& path : arguments.list("--recipe")) {
        contents.recipes.push_back({fs::path(path).stem(), recipeFor(*contents.model, loadRecipe(path)), refusal});
        requireApartFromInputs(contents.recipes.back().recipe.inputs(), output);
    }
    std::vector<Experiment> experiments;
    if (!refusal.empty()) {
        spdlog::warn("The recipes are not evaluated: {}", refusal);
    } else if (dataOptions > 0 || !contents.recipes.empty()) {
        withSampleFrom(job, arguments, *contents.model,
                       [&](const auto& sample) { experiments = evaluateRecipes(job, arguments, sample, contents); });
    }
    const ExperimentStore store(contents.model);
    if (!arguments.has("--recipe")) {
        ExperimentStore::Contents kept = store.read(job);
        warnOfAll(kept.warnings);
        experiments = std::move(kept.experiments);
    }
    contents.comparisons = compareExperiments(experiments, experiments.empty() ? "" : store.weightsHash(job));
    const std::string html = reportHtml(job, contents);
    writeTextFile(output, html, arguments.has("--force"));
    if (arguments.has("--json")) {
        printJson(
            {{"bytes", html.size()}, {"experiments", experiments.size()}, {"unevaluated", contents.recipes.size()}});
    } else {
        print(fmt::format("Wrote {}, with {}.\n", printable(output.string()),
                          countOf(std::ssize(experiments), "experiment")));
    }
}

} // namespace

Command reportCommand() {
    return {"report", "Write one HTML file with a model's structure, health, experiments and recipes",
            "report distilbert/distilgpt2 -o report.html",
            runningOptions(
                {{"-o,--output", "FILE", "The .html file to write", Option::Count::Required},
                 {"--recipe", "FILE", "Evaluate and compare this recipe (default: show the kept experiments)",
                  Option::Count::Repeated},
                 textOption,
                 tableOption,
                 imagesOption,
                 contextOption,
                 {"--no-values", "", "Leave out the health checks and the plot by depth, which read every value"},
                 {"--include-private", "", "Also print local paths, the names of your data, and a text's first words"},
                 forceOption}),
            writeReport};
}

} // namespace ws::cli
