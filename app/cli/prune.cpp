#include "editing.h"
#include "output.h"

#include "base/text.h"
#include "compute/loader.h"
#include "study/pruning_choice.h"

#include <spdlog/spdlog.h>

namespace ws::cli {
namespace {

constexpr std::array maskingOptions{"--global",  "--only", "--skip",      "--dim",   "--norm",
                                    "--pattern", "--seed", "--mask-bias", "--spread"};
constexpr std::array narrowingOptions{"--by-weights", "--no-repair", "--keep", "--remove", "--ranking", "--multiple"};

void refuseOptions(const Arguments& arguments, std::string_view method, std::span<const char* const> options) {
    for (const char* option : options) {
        if (arguments.has(option)) {
            fail<UsageError>("The pruning method {} takes no {}; leave it out, or use another method.", method, option);
        }
    }
}

Amount amountFrom(const Arguments& arguments, Amount usual) {
    return arguments.has("--amount") ? Amount::parse(arguments.text("--amount")) : usual;
}

NarrowStep narrowingFrom(const Arguments& arguments, NarrowStep::Method method) {
    const NarrowStep step{amountFrom(arguments, NarrowStep().amount),
                          calibrationFrom(arguments),
                          arguments.has("--by-weights"),
                          method,
                          !arguments.has("--no-repair"),
                          arguments.integer("--multiple").value_or(1),
                          arguments.list("--keep"),
                          arguments.list("--remove")};
    refuseOptions(arguments, step.methodName(), maskingOptions);
    return step;
}

PruneStep maskingFrom(const Arguments& arguments, std::string_view method, Amount usual) {
    PruneStep step{amountFrom(arguments, usual), arguments.has("--global"), selectionFrom(arguments)};
    step.dimension = arguments.integer("--dim");
    step.method = PruneStep::parseMethod(method, step.dimension.has_value(), arguments.has("--pattern"));
    refuseOptions(arguments, method, narrowingOptions);
    step.norm = arguments.norm("--norm").value_or(step.norm);
    step.seed = arguments.integer("--seed").value_or(0);
    step.pattern = Pattern::parse(arguments.text("--pattern", step.pattern.text()));
    step.masksOffsets = arguments.has("--mask-bias");
    step.calibration = calibrationFrom(arguments);
    step.spreads = arguments.has("--spread");
    return step;
}

TrimVocabularyStep trimmingFrom(const Arguments& arguments) {
    refuseOptions(arguments, "vocabulary", maskingOptions);
    refuseOptions(arguments, "vocabulary", std::span(narrowingOptions).first(narrowingOptions.size() - 1));
    refuseOptions(arguments, "vocabulary", std::array{"--amount", "--context", "--table", "--images"});
    return {arguments.text("--text"), arguments.integer("--multiple").value_or(1)};
}

/// The best method that applies and takes the options given.
Edit bestEditFrom(Job& job, const Arguments& arguments) {
    const auto hasAny = [&](const auto& options) {
        return std::ranges::any_of(options, [&](const char* option) { return arguments.has(option); });
    };
    const ModelPtr source = openModel(job, arguments.text("PATH"));
    const Edit best = bestPruning(job, *source, calibrationFrom(arguments));
    const bool runs = Step{best}.calibration() != nullptr;
    const std::vector<NarrowStep::Method> methods = narrowingMethodsFor(job, *source);
    // A GGUF's keys do not follow a change of shapes.
    const bool staysGguf = source->container.format->isSelfContained && arguments.has("--output") &&
                           targetOf(arguments.text("--output")) == Target::Gguf;
    const bool narrows = std::holds_alternative<NarrowStep>(best) && !hasAny(maskingOptions) &&
                         !arguments.has("--keep-masks") && !staysGguf;
    if (!methods.empty() && (narrows || hasAny(narrowingOptions))) {
        return narrowingFrom(arguments, methods.front());
    }
    const bool hasPattern = arguments.has("--pattern");
    const bool takesChannels = hasAny(std::array{"--dim", "--norm", "--mask-bias"});
    const char* plain = hasPattern ? "nm" : takesChannels ? "ln" : "l1";
    return maskingFrom(arguments, runs && !takesChannels && !arguments.has("--global") ? "sparsegpt" : plain,
                       hasPattern ? Amount() : NarrowStep().amount);
}

Edit editFrom(Job& job, const Arguments& arguments) {
    const std::string method = arguments.text("--method");
    if (!arguments.has("--method")) {
        const Step best{bestEditFrom(job, arguments)};
        spdlog::info("The method that suits this model: {}.", best.summary());
        return best.edit;
    }
    if (const std::optional<NarrowStep::Method> narrowing = NarrowStep::findMethod(method)) {
        return narrowingFrom(arguments, *narrowing);
    }
    return method == "vocabulary" ? Edit(trimmingFrom(arguments)) : maskingFrom(arguments, method, {});
}

void printRanking(Job& job, const Arguments& arguments, const Recipe& recipe) {
    if (arguments.has("--output")) {
        fail<UsageError>("--ranking writes no model; leave out one of it and -o.");
    }
    const DeviceRequest device = DeviceRequest::parse(arguments.text("--device", "auto"));
    const RankedModel ranked =
        rankUnits(job, *openAndWarn(job, arguments.text("PATH")), recipe, 0, chooseBackend(device, job.threads()));
    warnOfAll(ranked.warnings);
    Json units = Json::array();
    Table table("lrl", {"Unit", "Importance", ""});
    for (const RankedRow& row : ranked.rows) {
        for (size_t unit = 0; unit < row.goes.size(); ++unit) {
            if (arguments.has("--json")) {
                units.push_back({{"unit", row.unitName(unit)},
                                 {"importance", row.importance[unit]},
                                 {"removed", bool{row.goes[unit]}}});
            } else {
                table.addRow(
                    {row.unitName(unit), fmt::format("{:.3e}", row.importance[unit]), row.goes[unit] ? "removed" : ""});
            }
        }
    }
    if (arguments.has("--json")) {
        printJson({{"lost_share", ranked.lostShare ? Json(*ranked.lostShare) : Json()}, {"units", std::move(units)}});
    } else {
        print(table.text());
    }
}

void prune(Job& job, const Arguments& arguments) {
    const Recipe recipe{.steps = {{editFrom(job, arguments)}}, .keepsMasks = arguments.has("--keep-masks")};
    constexpr int64_t percent = 100;
    if (const int64_t count = parseSize(arguments.text("--amount")).value_or(0); count > 1 && count < percent) {
        spdlog::info("--amount {0} is a count. For a share, write {0}%.", count);
    }
    if (arguments.has("--ranking")) {
        printRanking(job, arguments, recipe);
    } else {
        runRecipe(job, arguments, recipe);
    }
}

} // namespace

Command pruneCommand() {
    return {"prune", "Remove channels, heads, layers, experts or tokens, or set weights to zero",
            "prune distilbert/distilgpt2 -o pruned --amount 20%",
            selectingOptions(
                {Option{"--method", "METHOD",
                        "To shrink the model: mlp, heads, layers, experts, channels or vocabulary\n"
                        "To set weights to zero: sparsegpt, wanda, l1, nm, ln, random or random-channels\n"
                        "(default: the best that applies)"}
                     .offering({"mlp", "heads", "layers", "experts", "channels", "vocabulary", "sparsegpt", "wanda",
                                "l1", "nm", "ln", "random", "random-channels"}),
                 {"--amount", "X",
                  "A fraction such as 0.3 or 30%, or a count (default: 25%; 50% for a method that zeroes)"},
                 calibrationTextOption,
                 textOnlyOption,
                 calibrationContextOption,
                 calibrationTableOption,
                 calibrationImagesOption,
                 {"--multiple", "N",
                  "mlp, channels, vocabulary: round what is left to a multiple, such as 256 for K-quants"},
                 {"--ranking", "", "List each unit's importance and whether it goes, and write no model"},
                 {"--keep", "UNIT", "Keep a unit, as --ranking names it, whatever its rank (repeatable)",
                  Option::Count::Repeated},
                 {"--remove", "UNIT", "Remove one whatever its rank (repeatable)", Option::Count::Repeated},
                 {"--no-repair", "", "Leave the weights that stay as they are"},
                 {"--by-weights", "", "Rank without running the model, for one that will be trained again"},
                 {"--spread", "", "l1, wanda, sparsegpt: take less from the layers that are more sensitive"},
                 {"--global", "", "l1, random: take the amount from all the tensors together"},
                 {"--dim", "D", "The dimension of the channels (default: outputs) or of the pattern (default: inputs)"},
                 {"--norm", "N", "ln: the norm, such as 1 or inf (default: 2)"},
                 {"--pattern", "N:M", "nm, wanda, sparsegpt: keep N of every M neighbours (default for nm: 2:4)"},
                 {"--seed", "S", "For the random methods (default: 0)"},
                 {"--mask-bias", "", "Also mask a pruned channel's bias and batch norm"},
                 {"--keep-masks", "", "Write weight_orig and weight_mask, for further training"}}),
            prune};
}

} // namespace ws::cli
