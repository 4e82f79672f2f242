#include "editing.h"

#include "base/text.h"
#include "edit/fields.h"

namespace ws::cli {
namespace {

void requireOneOf(const Arguments& arguments, const std::vector<std::string>& names) {
    if (std::ranges::count_if(names, [&](const std::string& name) { return arguments.has(name); }) != 1) {
        fail<UsageError>("pad takes exactly one of {}.", join(names, ", "));
    }
}

void pad(Job& job, const Arguments& arguments) {
    requireOneOf(arguments, {"--dim", "--vocab"});
    requireOneOf(arguments, {"--to", "--multiple", "--longest"});
    PadStep step;
    step.dimension = arguments.integer("--dim");
    step.goal = arguments.has("--to")        ? PadStep::Goal::Length
                : arguments.has("--longest") ? PadStep::Goal::Longest
                                             : PadStep::Goal::Multiple;
    step.size = arguments.integer(arguments.has("--to") ? "--to" : "--multiple").value_or(step.size);
    step.value = arguments.number("--value");
    requireExactAsDouble(arguments.text("--value"));
    step.densifiesNested = PadStep::parseNested(arguments.text("--nested", "leave"));
    if (step.densifiesNested && !arguments.has("--value")) {
        fail<UsageError>("--nested dense needs --value; give one that the data does not hold.");
    }
    step.blockSize = arguments.integer("--block-size").value_or(0);
    step.tensorParallel = arguments.integer("--tp").value_or(0);
    if (arguments.has("--mean")) {
        step.chooseMean();
    }
    step.first = arguments.has("--first");
    step.selection = selectionFrom(arguments);
    runRecipe(job, arguments, {{{step}}});
}

} // namespace

Command padCommand() {
    return {"pad", "Lengthen a dimension, or the vocabulary",
            "pad distilbert/distilgpt2 -o padded --vocab --multiple 64",
            selectingOptions(
                {{"--dim", "D", "The dimension to pad; -1 is the last"},
                 {"--vocab", "", "Pad the embedding and the head, and update the config"},
                 {"--to", "N", "Pad to this length"},
                 {"--multiple", "M", "Pad to the next multiple of this"},
                 {"--longest", "", "Pad to the longest of the selected tensors"},
                 {"--value", "V", "The value to pad with (default: 0, and for --vocab the mean of the old rows)"},
                 {"--mean", "", "Give new tokens the mean of the old rows, which is the default"},
                 {"--first", "", "Put the padding before the data"},
                 Option{"--nested", "HOW", "leave nested tensors as they are (default), or make them dense"}.offering(
                     {"leave", "dense"}),
                 {"--block-size", "N", "Report the tensors whose rows miss this quantization block size"},
                 {"--tp", "N", "Report the tensors that miss this tensor-parallel degree"}}),
            pad};
}

} // namespace ws::cli
