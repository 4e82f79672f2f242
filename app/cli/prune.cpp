#include "editing.h"

#include <spdlog/spdlog.h>

namespace ws::cli {
namespace {

NarrowStep narrowingFrom(const Arguments& arguments) {
    for (const char* option :
         {"--global", "--only", "--skip", "--dim", "--norm", "--pattern", "--seed", "--mask-bias"}) {
        if (arguments.has(option)) {
            fail<UsageError>("--method mlp narrows every MLP alike, since a config has one width; leave out {}.",
                             option);
        }
    }
    return {arguments.has("--amount") ? Amount::parse(arguments.text("--amount")) : NarrowStep().amount,
            calibrationFrom(arguments), arguments.has("--by-weights")};
}

Amount amountFrom(const Arguments& arguments) {
    return arguments.has("--amount") ? Amount::parse(arguments.text("--amount")) : Amount();
}

PruneStep stepFrom(const Arguments& arguments) {
    if (arguments.has("--by-weights")) {
        fail<UsageError>("--by-weights is for --method mlp; leave it out.");
    }
    PruneStep step{amountFrom(arguments), arguments.has("--global"), selectionFrom(arguments)};
    step.dimension = arguments.integer("--dim");
    step.method =
        PruneStep::parseMethod(arguments.text("--method"), step.dimension.has_value(), arguments.has("--pattern"));
    step.norm = arguments.norm("--norm").value_or(step.norm);
    step.seed = arguments.integer("--seed").value_or(0);
    step.pattern = Pattern::parse(arguments.text("--pattern", step.pattern.text()));
    step.masksOffsets = arguments.has("--mask-bias");
    step.calibration = calibrationFrom(arguments);
    return step;
}

void prune(Job& job, const Arguments& arguments) {
    const Edit edit = arguments.text("--method") == "mlp" ? Edit(narrowingFrom(arguments)) : stepFrom(arguments);
    constexpr int64_t percent = 100;
    if (const int64_t count = parseSize(arguments.text("--amount")).value_or(0); count > 1 && count < percent) {
        spdlog::info("--amount {0} is a count. For a share, write {0}%.", count);
    }
    runRecipe(job, arguments, {.steps = {{edit}}, .keepsMasks = arguments.has("--keep-masks")});
}

} // namespace

Command pruneCommand() {
    return {
        "prune", "Set weights or channels to zero, or narrow the MLPs",
        "prune distilbert/distilgpt2 -o pruned --method l1 --amount 30% --global",
        selectingOptions(
            {Option{"--method", "METHOD",
                    "l1 (by magnitude), random, ln (channels by norm), random-channels, nm, wanda, or mlp (removes "
                    "channels)",
                    Option::Count::Required}
                 .offering({"l1", "random", "ln", "random-channels", "nm", "wanda", "mlp"}),
             {"--amount", "X", "A fraction such as 0.3 or 30%, or a count (default: 50%; for mlp, 25%)"},
             {"--global", "", "l1, random: take the amount from all the tensors together"},
             {"--dim", "D", "The dimension of the channels (default: outputs) or of the pattern (default: inputs)"},
             {"--norm", "N", "ln: the norm, such as 1 or inf (default: 2)"},
             {"--pattern", "N:M", "nm, wanda: keep N of every M neighbours (default for nm: 2:4)"},
             calibrationTextOption,
             textOnlyOption,
             calibrationContextOption,
             {"--by-weights", "", "mlp: rank channels without running the model, for one that will be trained again"},
             {"--seed", "S", "For the random methods (default: 0)"},
             {"--mask-bias", "", "Also mask a pruned channel's bias and batch norm"},
             {"--keep-masks", "", "Write weight_orig and weight_mask, for further training"}}),
        prune};
}

} // namespace ws::cli
