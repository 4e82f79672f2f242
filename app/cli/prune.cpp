#include "editing.h"

namespace ws::cli {
namespace {

Amount amountFrom(const Arguments& arguments) {
    return arguments.has("--amount") ? Amount::parse(arguments.text("--amount")) : Amount();
}

PruneStep stepFrom(const Arguments& arguments) {
    PruneStep step{amountFrom(arguments), arguments.has("--global"), selectionFrom(arguments)};
    step.dimension = arguments.integer("--dim");
    step.method = PruneStep::parseMethod(arguments.text("--method"), step.dimension.has_value());
    step.norm = arguments.number("--norm").value_or(step.norm);
    step.seed = arguments.integer("--seed").value_or(0);
    step.pattern = Pattern::parse(arguments.text("--pattern", step.pattern.text()));
    step.masksOffsets = arguments.has("--mask-bias");
    return step;
}

void prune(Job& job, const Arguments& arguments) {
    runRecipe(job, arguments, {.steps = {{stepFrom(arguments)}}, .keepsMasks = arguments.has("--keep-masks")});
}

} // namespace

Command pruneCommand() {
    return {"prune", "Set weights or channels to zero",
            "prune distilbert/distilgpt2 -o pruned --method l1 --amount 30% --global",
            selectingOptions(
                {{"--method", "METHOD", "l1 (by magnitude), random, ln (channels by norm), random-channels or nm",
                  Option::Count::Required},
                 {"--amount", "X", "A fraction such as 0.3 or 30%, or a count (default: 50%)"},
                 {"--global", "", "l1, random: take the amount from all the tensors together"},
                 {"--dim", "D", "The dimension of the channels (default: outputs) or of the pattern (default: inputs)"},
                 {"--norm", "N", "ln: the norm, such as 1 or inf (default: 2)"},
                 {"--pattern", "N:M", "nm: keep N of every M neighbours (default: 2:4)"},
                 {"--seed", "S", "For the random methods (default: 0)"},
                 {"--mask-bias", "", "Also mask a pruned channel's bias and batch norm"},
                 {"--keep-masks", "", "Write weight_orig and weight_mask, for further training"}}),
            prune};
}

} // namespace ws::cli
