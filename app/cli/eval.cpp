#include "output.h"
#include "running.h"

#include "base/unicode.h"
#include "edit/evaluated.h"
#include "edit/recipe_file.h"
#include "inference/evaluation/sensitivity.h"
#include "study/sweep.h"
#include "tokenizer/texts.h"

#include <spdlog/spdlog.h>

namespace ws::cli {
namespace {

Json damageJson(const Damage& damage) {
    return {{"perplexity", damage.perplexity.value},
            {"standard_error", damage.perplexity.standardError},
            {"kl", damage.meanDivergence},
            {"top1_agreement", damage.topAgreement}};
}

std::vector<std::string> cellsOf(std::string label, const Perplexity& perplexity) {
    return {std::move(label), fmt::format("{:.3f}", perplexity.value), fmt::format("{:.3f}", perplexity.standardError),
            "", ""};
}

std::vector<std::string> cellsOf(std::string label, const Damage& damage) {
    std::vector<std::string> cells = cellsOf(std::move(label), damage.perplexity);
    cells[3] = fmt::format("{:.5f}", damage.meanDivergence);
    cells[4] = fmt::format("{:.1f}%", 100 * damage.topAgreement);
    return cells;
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
    Table table{"lrrrr", {"Model", "Perplexity", "Std error", "Mean KL", "Top-1 agreement"}};

    void add(const Evaluation& evaluation, const std::string& otherLabel) {
        json.update({{"tokens", evaluation.scored},
                     {"context", evaluation.context},
                     {"perplexity", evaluation.original.value},
                     {"standard_error", evaluation.original.standardError}});
        table.addRow(cellsOf("Original", evaluation.original));
        if (evaluation.edited) {
            json["edited"] = damageJson(*evaluation.edited);
            table.addRow(cellsOf(otherLabel, *evaluation.edited));
        }
        addRunJson(evaluation.run, json);
    }

    void add(const Sensitivity& sensitivity) {
        for (const PartDamage& part : sensitivity.parts) {
            Json entry{{"part", part.label}, {"layer", part.layer ? Json(*part.layer) : Json()}};
            entry.update(damageJson(part.damage));
            json["sensitivity"].push_back(std::move(entry));
            table.addRow(cellsOf(part.label + " alone", part.damage));
        }
    }

    void add(const Sweep& sweep) {
        json["sweep"] = Json::array();
        for (const SweepPoint& point : sweep.points) {
            if (!point.refusal.empty()) {
                spdlog::warn("{} is left out. {}", point.label, point.refusal);
                continue;
            }
            Json entry{{"label", point.label}, {"bytes", point.bytes}};
            entry.update(damageJson(point.damage));
            json["sweep"].push_back(std::move(entry));
            table.addRow(cellsOf(fmt::format("{}, {}", point.label, formatBytes(point.bytes)), point.damage));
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
}

std::string textFrom(const Arguments& arguments) {
    if (arguments.has("--text")) {
        return readProse(arguments.text("--text"));
    }
    if (const std::optional<fs::path> own = ownEvaluationText(arguments.text("PATH"))) {
        spdlog::info("The toy is evaluated on a paragraph that it has learnt, {}.", own->string());
        return readProse(*own);
    }
    return std::string(builtInEvaluationText());
}

void evaluateText(Job& job, const Arguments& arguments) {
    requireSoundChoice(arguments);
    const RunSettings settings = runSettingsFrom(arguments);
    const std::string text = textFrom(arguments);
    const ModelPtr source = openAndWarn(job, arguments.text("PATH"));
    const Recipe recipe =
        arguments.has("--recipe") ? recipeFor(*source, loadRecipe(arguments.text("--recipe"))) : Recipe();
    ModelPtr other;
    if (arguments.has("--recipe")) {
        other = std::make_shared<const Model>(editedBy(job, *source, recipe));
    } else if (arguments.has("--against")) {
        other = openAndWarn(job, arguments.text("--against"));
        requireSameTokens(job, *source, *other, text);
    }
    if (const std::optional<std::string> warning = calibrationWarning(recipe, text)) {
        spdlog::warn("{}", *warning);
    }
    const Evaluation evaluation = evaluate(job, *source, other.get(), text, settings);
    warnOfAll(evaluation.run.warnings);
    Report report;
    report.add(evaluation, arguments.text("--against", "Edited"));
    const auto warnOfNew = [&](std::vector<std::string> warnings) {
        std::erase_if(warnings, [&](const std::string& warning) {
            return std::ranges::count(evaluation.run.warnings, warning) > 0;
        });
        warnOfAll(warnings);
    };
    if (arguments.has("--sensitivity")) {
        const Sensitivity sensitivity = measureSensitivity(job, *source, *other, text, settings);
        warnOfNew(sensitivity.run.warnings);
        report.add(sensitivity);
    }
    if (arguments.has("--sweep")) {
        const SweepAxis axis = arguments.text("--sweep") == "types" ? SweepAxis::Size : SweepAxis::Sparsity;
        const Sweep sweep = measureSweep(job, *source, recipe, axis, text, settings);
        warnOfNew(sweep.run.warnings);
        report.add(sweep);
    }
    if (arguments.has("--per-token")) {
        report.json["per_token"] = tokensJson(evaluation);
    }
    if (arguments.has("--json")) {
        printJson(report.json);
        return;
    }
    report.table.dropEmptyColumns();
    print(fmt::format("{}\n{} scored, in windows of {}.\n{}", report.table.text(), countOf(evaluation.scored, "token"),
                      formatCount(evaluation.context), runText(evaluation.run)));
}

} // namespace

Command evalCommand() {
    return {"eval", "Measure a model's perplexity on a text, and what a recipe does to its output",
            "eval distilbert/distilgpt2 --context 256",
            runningOptions({{"--text", "FILE", "The text to predict (default: a short built-in one)"},
                            {"--context", "N", "Tokens in each window (default: 512, or the model's own if shorter)"},
                            {"--recipe", "FILE", "Compare with the model after this recipe"},
                            {"--against", "PATH", "Compare with a second checkpoint"},
                            {"--sensitivity", "", "Also apply the recipe to one layer at a time"},
                            Option{"--sweep", "AXIS",
                                   "Also try several amounts of pruning (sparsity) or types of quantization (types)"}
                                .offering({"sparsity", "types"}),
                            {"--per-token", "", "With --json, also give each token's loss and divergence"}}),
            evaluateText};
}

} // namespace ws::cli
