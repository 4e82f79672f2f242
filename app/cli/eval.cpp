#include "output.h"
#include "running.h"

#include "base/unicode.h"
#include "edit/evaluated.h"
#include "edit/recipe_file.h"
#include "inference/evaluation/sensitivity.h"
#include "study/experiments/experiment_recorder.h"

#include <spdlog/spdlog.h>

namespace ws::cli {
namespace {

constexpr size_t mostChangesListed = 10;

void addAccuracy(std::optional<double> accuracy, Json& json) {
    if (accuracy) {
        json["accuracy"] = *accuracy;
    }
}

Json damageJson(const Damage& damage, ModelTask task) {
    if (damage.cosine) {
        return {{"cosine", *damage.cosine}};
    }
    Json json = task == ModelTask::Language
                    ? Json{{"perplexity", damage.perplexity.value}, {"standard_error", damage.perplexity.standardError}}
                    : Json::object();
    addAccuracy(damage.accuracy, json);
    json.update({{"kl", damage.meanDivergence}, {"top1_agreement", damage.topAgreement}});
    return json;
}

std::string percentOf(double share) {
    return fmt::format("{:.1f}%", 100 * share);
}

std::vector<std::string> cellsOf(std::string label, const Baseline& figures) {
    const auto ofLanguage = [&](double value) {
        return figures.task == ModelTask::Language ? fmt::format("{:.3f}", value) : "";
    };
    return {std::move(label),
            ofLanguage(figures.perplexity.value),
            ofLanguage(figures.perplexity.standardError),
            figures.accuracy ? percentOf(*figures.accuracy) : "",
            "",
            "",
            ""};
}

std::vector<std::string> cellsOf(std::string label, const Damage& damage, ModelTask task) {
    std::vector<std::string> cells = cellsOf(std::move(label), {task, damage.perplexity, damage.accuracy});
    if (damage.cosine) {
        cells[6] = fmt::format("{:.5f}", *damage.cosine);
    } else {
        cells[4] = fmt::format("{:.5f}", damage.meanDivergence);
        cells[5] = percentOf(damage.topAgreement);
    }
    return cells;
}

Json examplesJson(const ExampleEvaluation& evaluation, const Examples& examples) {
    const bool classifies = !evaluation.classes.empty();
    Json list = Json::array();
    for (const ExampleScore& score : evaluation.scores) {
        Json entry{{"input", asUtf8(examples.items[list.size()].input)}, {"output", score.original.output}};
        if (classifies) {
            entry.update({{"label", score.label ? Json(*score.label) : Json()}, {"best", score.original.best}});
        }
        if (evaluation.edited) {
            entry["edited_output"] = score.edited.output;
            entry.update(classifies ? Json{{"edited_best", score.edited.best}, {"kl", score.divergence}}
                                    : Json{{"cosine", score.cosine}});
        }
        list.push_back(std::move(entry));
    }
    return list;
}

/// The answers of a classifier that changed most.
std::string changesText(const ExampleEvaluation& evaluation, const Examples& examples) {
    std::vector<size_t> changed =
        evaluation.classes.empty() || !evaluation.edited ? std::vector<size_t>() : evaluation.notable();
    if (changed.empty()) {
        return "";
    }
    const std::string title = fmt::format("{} changed{}:", countOf(std::ssize(changed), "answer"),
                                          changed.size() > mostChangesListed ? ", these the most" : "");
    changed.resize(std::min(changed.size(), mostChangesListed));
    const auto shortened = [](const std::string& text, size_t bytes) {
        return text.size() > bytes ? text.substr(0, startOfCharacter(text, bytes)) + "..." : text;
    };
    const auto nameOf = [&](int64_t index) { return shortened(evaluation.classes[static_cast<size_t>(index)], 20); };
    Table table{"llll", {"Label", "Before", "After", "Example"}};
    for (const size_t index : changed) {
        const ExampleScore& score = evaluation.scores[index];
        table.addRow({score.label ? nameOf(*score.label) : "", nameOf(score.original.best), nameOf(score.edited.best),
                      shortened(examples.items[index].input, 60)});
    }
    table.dropEmptyColumns();
    return fmt::format("{}\n{}\n", title, table.text());
}

Json tokensJson(const Evaluation& evaluation) {
    Json tokens = Json::array();
    for (const TokenScore& score : evaluation.tokens) {
        Json token{{"id", score.id}, {"text", validUtf8(evaluation.tokenizer->textOf(score.id))}};
        if (score.isScored) {
            token.update({{"loss", score.loss}, {"best", score.best}});
        }
        if (score.isScored && evaluation.edited) {
            token.update(
                {{"edited_loss", score.editedLoss}, {"edited_best", score.editedBest}, {"kl", score.divergence}});
        }
        tokens.push_back(std::move(token));
    }
    return tokens;
}

/// The result in both forms, built side by side.
struct Report {
    Json json = Json::object();
    Table table{"lrrrrrr",
                {"Model", "Perplexity", "Std error", "Accuracy", "Mean KL", "Top-1 agreement", "Mean cosine"}};
    std::string ending{};
    std::vector<std::string> warned{};

    void warnOfNew(const RunReport& run) {
        std::vector<std::string> warnings = run.warnings;
        std::erase_if(warnings, [&](const std::string& warning) { return std::ranges::count(warned, warning) > 0; });
        warnOfAll(warnings);
        warned.insert(warned.end(), warnings.begin(), warnings.end());
    }

    void add(const Baseline& original, const std::optional<Damage>& edited, const std::string& otherLabel,
             const RunReport& run) {
        warnOfNew(run);
        table.addRow(cellsOf("Original", original));
        if (edited) {
            json["edited"] = damageJson(*edited, original.task);
            table.addRow(cellsOf(otherLabel, *edited, original.task));
        }
        addRunJson(run, json);
        ending += runText(run);
    }

    void add(const Sensitivity& sensitivity) {
        warnOfNew(sensitivity.run);
        for (const PartDamage& part : sensitivity.parts) {
            Json entry{{"part", part.label}, {"layer", part.layer ? Json(*part.layer) : Json()}};
            entry.update(damageJson(part.damage, sensitivity.original.task));
            json["sensitivity"].push_back(std::move(entry));
            table.addRow(cellsOf(part.label + " alone", part.damage, sensitivity.original.task));
        }
    }

    void add(const Sweep& sweep) {
        warnOfNew(sweep.run);
        json["sweep"] = Json::array();
        for (const SweepPoint& point : sweep.points) {
            if (!point.refusal.empty()) {
                spdlog::warn("{} is left out. {}", point.label, point.refusal);
                continue;
            }
            Json entry{{"label", point.label}, {"bytes", point.bytes}};
            entry.update(damageJson(point.damage, sweep.original.task));
            json["sweep"].push_back(std::move(entry));
            table.addRow(cellsOf(fmt::format("{}, {}", point.label, formatBytes(point.bytes)), point.damage,
                                 sweep.original.task));
        }
    }
};

void requireSoundChoice(const Arguments& arguments) {
    const auto refuseIf = [](bool isWrong, const char* message) {
        if (isWrong) {
            fail<UsageError>("{}", message);
        }
    };
    refuseIf(arguments.has("--recipe") && arguments.has("--against"),
             "There is one other side; give either --recipe or --against.");
    refuseIf(arguments.has("--sensitivity") && !arguments.has("--recipe"),
             "--sensitivity applies a recipe to one layer at a time; give --recipe.");
    refuseIf(!isOneOf(arguments.text("--sweep", "types"), {"sparsity", "types"}), "--sweep takes sparsity or types.");
    refuseIf(arguments.has("--per-token") && !arguments.has("--json"), "--per-token adds to the JSON; give --json.");
    refuseIf(arguments.has("--per-example") && !arguments.has("--json"),
             "--per-example adds to the JSON; give --json.");
    const bool hasExamples = arguments.has("--table") || arguments.has("--images");
    refuseIf((arguments.has("--table") && arguments.has("--images")) || (hasExamples && arguments.has("--text")),
             "Give one of --text, --table and --images.");
    refuseIf(arguments.has("--per-token") && hasExamples, "--per-token is for --text; use --per-example.");
    refuseIf(arguments.has("--per-example") && !hasExamples, "--per-example is for --table and --images.");
    refuseIf(arguments.has("--context") && arguments.has("--images"),
             "--context counts tokens, and pictures have none.");
}

struct Sides {
    ModelPtr source;
    Recipe recipe{};
    ModelPtr other{};
    RunSettings settings{};
};

template <typename Sample, typename Result>
void keepResult(Job& job, const Sides& sides, const Sample& sample, const Result& result, Report& report) {
    ExperimentRecorder recorder(sides.source, sample, sides.settings);
    if (const std::optional<Experiment> kept = recorder.keep(job, sides.recipe, result);
        kept && recorder.warning().empty()) {
        report.json["experiment"] = kept->id;
        report.ending += fmt::format("Kept as the experiment {}.\n", kept->id);
    }
}

void addFigures(Job& job, const Arguments& arguments, const Sides& sides, std::string_view text, Report& report) {
    if (arguments.has("--against")) {
        requireSameTokens(job, *sides.source, *sides.other, text);
    }
    if (const std::optional<std::string> warning = calibrationWarning(sides.recipe, text)) {
        report.warnOfNew({.device = {}, .attention = {}, .warnings = {*warning}});
    }
    const Evaluation evaluation = evaluate(job, *sides.source, sides.other.get(), text, sides.settings);
    report.json = {{"tokens", evaluation.scored},
                   {"context", evaluation.context},
                   {"perplexity", evaluation.original.value},
                   {"standard_error", evaluation.original.standardError}};
    report.ending = fmt::format("{} scored, in windows of {}.\n", countOf(evaluation.scored, "token"),
                                formatCount(evaluation.context));
    report.add({.perplexity = evaluation.original}, evaluation.edited, arguments.text("--against", "Edited"),
               evaluation.run);
    keepResult(job, sides, text, evaluation, report);
    if (arguments.has("--per-token")) {
        report.json["per_token"] = tokensJson(evaluation);
    }
}

void addFigures(Job& job, const Arguments& arguments, const Sides& sides, const Examples& examples, Report& report) {
    const ExampleEvaluation evaluation = evaluateExamples(job, *sides.source, sides.other.get(), examples,
                                                          sides.settings, arguments.has("--per-example"));
    const bool classifies = !evaluation.classes.empty();
    report.json = {{"task", classifies ? "classification" : "embedding"},
                   {"examples", examples.size()},
                   {"truncated", evaluation.cutTexts}};
    addAccuracy(evaluation.original.accuracy, report.json);
    report.ending = fmt::format(
        "{}{}{}{}.{}\n", changesText(evaluation, examples), countOf(examples.size(), "example"),
        classifies && !examples.hasLabels() ? " without labels" : "",
        evaluation.cutTexts > 0 ? fmt::format(", {} cut to the context", formatCount(evaluation.cutTexts)) : "",
        evaluation.edited || evaluation.original.accuracy ? ""
                                                          : " To compare the answers, give --recipe or --against.");
    report.add(evaluation.original, evaluation.edited, arguments.text("--against", "Edited"), evaluation.run);
    keepResult(job, sides, examples, evaluation, report);
    if (arguments.has("--per-example")) {
        report.json["per_example"] = examplesJson(evaluation, examples);
    }
}

/// `sample` is a text, or examples.
template <typename Sample>
void evaluateOn(Job& job, const Arguments& arguments, Sides sides, const Sample& sample) {
    const Model& source = *sides.source;
    if (arguments.has("--recipe")) {
        sides.recipe = recipeFor(source, loadRecipe(arguments.text("--recipe")));
        sides.other = std::make_shared<const Model>(editedBy(job, source, sides.recipe, arguments));
    } else if (arguments.has("--against")) {
        sides.other = openAndWarn(job, arguments.text("--against"));
    }
    Report report;
    addFigures(job, arguments, sides, sample, report);
    if (arguments.has("--sensitivity")) {
        report.add(measureSensitivity(job, source, *sides.other, sample, sides.settings));
    }
    if (arguments.has("--sweep")) {
        const SweepAxis axis = arguments.text("--sweep") == "types" ? SweepAxis::Size : SweepAxis::Sparsity;
        ExperimentRecorder recorder(sides.source, sample, sides.settings);
        report.add(measureSweep(job, source, sides.recipe, axis, sample, sides.settings,
                                [&](const Sweep& soFar) { recorder.keepNewestPoint(job, soFar); }));
    }
    if (arguments.has("--json")) {
        printJson(report.json);
        return;
    }
    const bool hasFigures =
        sides.other || arguments.has("--sweep") || !report.json.contains("task") || report.json.contains("accuracy");
    report.table.dropEmptyColumns();
    print((hasFigures ? report.table.text() + "\n" : "") + report.ending);
}

void evaluateModel(Job& job, const Arguments& arguments) {
    requireSoundChoice(arguments);
    const RunSettings settings = runSettingsFrom(arguments);
    const Sides sides{.source = openAndWarn(job, arguments.text("PATH")), .settings = settings};
    withSampleFrom(job, arguments, *sides.source,
                   [&](const auto& sample) { evaluateOn(job, arguments, sides, sample); });
}

} // namespace

Command evalCommand() {
    return {"eval", "Measure a model's perplexity or accuracy, and what a recipe does to its output",
            "eval distilbert/distilgpt2 --context 256",
            runningOptions({textOption,
                            tableOption,
                            imagesOption,
                            contextOption,
                            {"--recipe", "FILE", "Compare with the model after this recipe"},
                            {"--against", "PATH", "Compare with a second checkpoint"},
                            {"--sensitivity", "", "Also apply the recipe to one layer at a time"},
                            Option{"--sweep", "AXIS",
                                   "Also try several amounts of pruning (sparsity) or types of quantization (types)"}
                                .offering({"sparsity", "types"}),
                            {"--per-token", "", "With --json, also give each token's loss and divergence"},
                            {"--per-example", "", "With --json, also give each example's logits or embedding"}}),
            evaluateModel};
}

} // namespace ws::cli
