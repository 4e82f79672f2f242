#include "study/experiments/experiment_comparison.h"

#include <cmath>

namespace ws {
namespace {

bool areComparable(const Experiment& a, const Experiment& b) {
    // The hash sees only samples of the weights. Devices differ by far less than this.
    constexpr double tolerance = 0.01;
    const double before = mainFigureOf(a.original).original;
    return std::tie(a.weightsHash, a.data.hash, a.data.context, a.data.dtype, a.original.task) ==
               std::tie(b.weightsHash, b.data.hash, b.data.context, b.data.dtype, b.original.task) &&
           std::abs(before - mainFigureOf(b.original).original) <= tolerance * before;
}

/// Lower is better. Accuracies often tie.
std::pair<double, double> lossOf(const Experiment& experiment) {
    const double figure = rankingFigureOf(experiment.original).of(experiment.edited);
    const auto orWorst = [](double loss) { return std::isnan(loss) ? HUGE_VAL : loss; };
    return {orWorst(experiment.original.task == ModelTask::Language ? figure : -figure),
            orWorst(experiment.edited.distance())};
}

bool beats(const Experiment& a, const Experiment& b) {
    return a.bytes <= b.bytes && lossOf(a) <= lossOf(b) && (a.bytes < b.bytes || lossOf(a) < lossOf(b));
}

ExperimentColumn figureColumn(const char* title, double (*of)(const Damage&), std::string (*format)(double)) {
    return {title, [of](const Experiment& each) { return of(each.edited); },
            [of, format](const Experiment& each) { return format(of(each.edited)); }};
}

} // namespace

MainFigure rankingFigureOf(const Baseline& original) {
    // Damage can lower a perplexity by chance.
    return original.task == ModelTask::Language
               ? MainFigure{"Mean KL", 0, [](const Damage& damage) { return damage.meanDivergence; }, formatDivergence}
               : mainFigureOf(original);
}

std::string ExperimentComparison::description(bool withDataName) const {
    return experiments.front().data.description(withDataName) + (isOfOtherWeights ? " (earlier weights)" : "");
}

std::vector<ExperimentComparison> compareExperiments(std::vector<Experiment> experiments,
                                                     const std::string& weightsHash) {
    std::ranges::stable_sort(experiments, {}, &Experiment::time);
    std::vector<ExperimentComparison> comparisons;
    for (Experiment& experiment : experiments) {
        const auto found = std::ranges::find_if(comparisons, [&](const ExperimentComparison& each) {
            return areComparable(each.experiments.front(), experiment);
        });
        (found != comparisons.end() ? *found : comparisons.emplace_back()).experiments.push_back(std::move(experiment));
    }
    for (ExperimentComparison& comparison : comparisons) {
        comparison.isOfOtherWeights = comparison.experiments.front().weightsHash != weightsHash;
        for (const Experiment& experiment : comparison.experiments) {
            comparison.isBest.push_back(std::isfinite(lossOf(experiment).first) &&
                                        std::ranges::none_of(comparison.experiments, [&](const Experiment& other) {
                                            return beats(other, experiment);
                                        }));
        }
    }
    std::ranges::stable_sort(comparisons, std::greater(), [](const ExperimentComparison& each) {
        return std::pair(!each.isOfOtherWeights, each.experiments.back().time);
    });
    return comparisons;
}

std::vector<ExperimentColumn> experimentColumns(const Baseline& original) {
    std::vector<ExperimentColumn> columns{
        {"Size", [](const Experiment& each) { return static_cast<double>(each.bytes); },
         [](const Experiment& each) { return formatBytes(each.bytes); }},
        {"Parameters", [](const Experiment& each) { return static_cast<double>(each.parameters); },
         [](const Experiment& each) { return formatShortCount(each.parameters); }}};
    if (original.task == ModelTask::Embedding) {
        columns.push_back(figureColumn("Mean cosine", mainFigureOf(original).of, formatCosine));
        return columns;
    }
    if (original.task == ModelTask::Language) {
        columns.push_back(figureColumn("Perplexity", mainFigureOf(original).of, formatPerplexity));
    } else if (original.accuracy) {
        columns.push_back(figureColumn(
            "Accuracy", [](const Damage& damage) { return damage.accuracy.value_or(0); }, formatAgreement));
    }
    columns.push_back(
        figureColumn("Mean KL", [](const Damage& damage) { return damage.meanDivergence; }, formatDivergence));
    columns.push_back(
        figureColumn("Agreement", [](const Damage& damage) { return damage.topAgreement; }, formatAgreement));
    return columns;
}

} // namespace ws
