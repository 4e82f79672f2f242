#include "editing.h"

namespace ws::cli {
namespace {

NarrowStep narrowingFrom(const Arguments& arguments) {
    for (const char* option : {"--global", "--only", "--skip"}) {
        if (arguments.has(option)) {
            fail<UsageError>("--method mlp narrows every MLP alike, since a config has one width; leave out {}.",
                             option);
        }
    }
    return arguments.has("--amount") ? NarrowStep{Amount::parse(arguments.text("--amount"))} : NarrowStep();
}

void prune(Job& job, const Arguments& arguments) {
    if (arguments.text("--method") == "mlp") {
        runRecipe(job, arguments, {{{narrowingFrom(arguments)}}});
        return;
    }
    if (arguments.text("--method") != "l1") {
        fail<UsageError>("'{}' is not a pruning method; use l1 or mlp.", arguments.text("--method"));
    }
    const Amount amount = arguments.has("--amount") ? Amount::parse(arguments.text("--amount")) : Amount();
    runRecipe(job, arguments, {{{PruneStep{amount, arguments.has("--global"), selectionFrom(arguments)}}}});
}

} // namespace

Command pruneCommand() {
    return {"prune", "Set the smallest weights to zero",
            "prune distilbert/distilgpt2 -o pruned --method l1 --amount 30% --global",
            selectingOptions(
                {{"--method", "METHOD", "l1: by magnitude; mlp: remove hidden channels, which shrinks the file",
                  Option::Count::Required},
                 {"--amount", "X", "A fraction such as 0.3 or 30%, or a count (default: 50%; for mlp, 25%)"},
                 {"--global", "", "Use one threshold across the tensors"}}),
            prune};
}

} // namespace ws::cli
