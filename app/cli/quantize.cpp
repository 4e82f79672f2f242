#include "editing.h"

#include "base/text.h"

namespace ws::cli {
namespace {

void quantize(Job& job, const Arguments& arguments) {
    runRecipe(job, arguments, {{{QuantizeStep{lowerCase(arguments.text("--type")), selectionFrom(arguments)}}}});
}

} // namespace

Command quantizeCommand() {
    return {"quantize", "Pack linear weights for transformers with bitsandbytes",
            "quantize distilbert/distilgpt2 -o distilgpt2-nf4 --type nf4",
            selectingOptions({{"--type", "TYPE", "nf4", Option::Count::Required}}), quantize};
}

} // namespace ws::cli
