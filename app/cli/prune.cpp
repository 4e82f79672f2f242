#include "editing.h"

namespace ws::cli {
namespace {

void prune(Job& job, const Arguments& arguments) {
    if (arguments.text("--method") != "l1") {
        fail<UsageError>("'{}' is not a pruning method; use l1.", arguments.text("--method"));
    }
    const Amount amount = arguments.has("--amount") ? Amount::parse(arguments.text("--amount")) : Amount();
    runRecipe(job, arguments, {{{PruneStep{amount, arguments.has("--global"), selectionFrom(arguments)}}}});
}

} // namespace

Command pruneCommand() {
    return {"prune", "Set the smallest weights to zero",
            "prune distilbert/distilgpt2 -o pruned --method l1 --amount 30% --global",
            selectingOptions({{"--method", "METHOD", "l1: by magnitude", Option::Count::Required},
                              {"--amount", "X", "A fraction such as 0.3 or 30%, or a count (default: 50%)"},
                              {"--global", "", "Use one threshold across the tensors"}}),
            prune};
}

} // namespace ws::cli
