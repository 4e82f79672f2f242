#include "command.h"
#include "output.h"

#include "export/destination.h"
#include "study/experiments/experiment_comparison.h"
#include "study/experiments/experiment_store.h"

namespace ws::cli {
namespace {

Json comparisonsJson(const std::vector<ExperimentComparison>& comparisons) {
    Json list = Json::array();
    for (size_t group = 0; group < comparisons.size(); ++group) {
        for (size_t index = 0; const Experiment& experiment : comparisons[group].experiments) {
            Json entry{{"id", experiment.id},
                       {"name", experiment.name},
                       {"comparison", group},
                       {"best", static_cast<bool>(comparisons[group].isBest[index++])},
                       {"earlier_weights", comparisons[group].isOfOtherWeights}};
            entry.update(experimentJson(experiment));
            list.push_back(std::move(entry));
        }
    }
    return {{"experiments", list}};
}

std::string comparisonText(const ExperimentComparison& comparison) {
    const std::vector<ExperimentColumn> columns = experimentColumns(comparison.original());
    std::vector<std::string> cells{"Id", "Best"};
    std::ranges::transform(columns, std::back_inserter(cells), &ExperimentColumn::title);
    cells.emplace_back("Recipe");
    Table table{"ll" + std::string(columns.size(), 'r') + "l", cells};
    std::string notes;
    for (size_t index = 0; const Experiment& experiment : comparison.experiments) {
        cells = {experiment.id, comparison.isBest[index++] ? "*" : ""};
        for (const ExperimentColumn& column : columns) {
            cells.push_back(column.text(experiment));
        }
        cells.push_back(experiment.title());
        table.addRow(cells);
        for (const std::string& warning : experiment.warnings) {
            notes += printable(fmt::format("On {}: {}", experiment.id, warning)) + "\n";
        }
    }
    return fmt::format("{}\n{}{}\n", printable(comparison.description(true)), table.text(), notes);
}

void changeExperiment(const Arguments& arguments, const Model& model, const ExperimentStore& store,
                      const Experiment& experiment) {
    std::vector<std::string> done;
    // First, so that a failure to export deletes nothing.
    if (const fs::path output = arguments.text("--output"); !output.empty()) {
        requireApartFromSource(model.container, output);
        requireApartFromInputs(experiment.recipe.inputs(), output);
        saveRecipe(experiment.recipeFile(), output, arguments.has("--force"));
        done.push_back(fmt::format("Wrote {}.\n", printable(output.string())));
    }
    if (arguments.has("--name")) {
        store.rename(experiment.id, arguments.text("--name"));
        done.push_back(fmt::format("Named {}.\n", printable(experiment.id)));
    }
    if (arguments.has("--delete")) {
        store.remove(experiment.id);
        done.push_back(fmt::format("Deleted {}.\n", printable(experiment.id)));
    }
    print(arguments.has("--json") ? "" : join(done, ""));
}

void manageExperiments(Job& job, const Arguments& arguments) {
    const bool changes = arguments.has("--name") || arguments.has("--delete") || arguments.has("--output");
    if (changes != arguments.has("ID")) {
        fail<UsageError>("Give an experiment's id together with --name, -o or --delete.");
    }
    const ModelPtr model = openAndWarn(job, arguments.text("PATH"));
    const ExperimentStore store(model);
    ExperimentStore::Contents contents = store.read(job);
    warnOfAll(contents.warnings);
    if (changes) {
        changeExperiment(arguments, *model, store, findExperiment(contents.experiments, arguments.text("ID")));
        contents = store.read(job);
    }
    const std::vector<ExperimentComparison> comparisons =
        compareExperiments(contents.experiments, contents.experiments.empty() ? "" : store.weightsHash(job));
    if (arguments.has("--json")) {
        printJson(comparisonsJson(comparisons));
    } else if (!changes) {
        for (const ExperimentComparison& comparison : comparisons) {
            print(comparisonText(comparison));
        }
        print(fmt::format("{}\n", comparisons.empty() ? "This model has no experiments. `eval --recipe FILE` keeps one."
                                                      : meaningOfBest));
    }
}

} // namespace

Command experimentsCommand() {
    return {"experiments",
            "Compare the recipes that were evaluated on a model, or name, export or delete one",
            "experiments distilbert/distilgpt2",
            {pathOption,
             {"ID", "ID", "An experiment's name, its id, or at least the first four characters of that"},
             {"--name", "TEXT", "Give it this name"},
             {"-o,--output", "FILE", "Write its recipe to this file, for `apply`"},
             {"--delete", "", "Delete it"},
             forceOption,
             jsonOption},
            manageExperiments};
}

} // namespace ws::cli
