#include "editing.h"

#include "base/text.h"
#include "edit/quantize/types.h"

#include <fmt/ranges.h>

namespace ws::cli {
namespace {

void quantize(Job& job, const Arguments& arguments) {
    QuantizeStep step{lowerCase(arguments.text("--type")), selectionFrom(arguments), arguments.integer("--block-size"),
                      arguments.has("--double-quant"),
                      QuantizeStep::parseStorage(arguments.text("--storage", "uint8"))};
    std::ranges::transform(arguments.list("--tensor-type"), std::back_inserter(step.tensorTypes),
                           QuantizeStep::TensorType::parse);
    if (arguments.has("--method")) {
        step.method = QuantizeStep::parseMethod(arguments.text("--method"));
    }
    step.calibration = calibrationFrom(arguments);
    step.imatrix = arguments.text("--imatrix");
    runRecipe(job, arguments, {{{std::move(step)}}});
}

Option typeOption() {
    Option option{"--type", "TYPE", "", Option::Count::Required};
    std::vector<std::string> lines;
    for (const Runtime* runtime : runtimes()) {
        std::vector<std::string_view> names;
        std::ranges::transform(runtime->types, std::back_inserter(names), &QuantizationType::name);
        lines.push_back(fmt::format("For {}: {}", runtime->loadedBy, fmt::join(names, ", ")));
        option.choices.insert(option.choices.end(), names.begin(), names.end());
    }
    option.help = join(lines, "\n");
    return option;
}

} // namespace

Command quantizeCommand() {
    return {
        "quantize", "Quantize a model for transformers, vLLM or llama.cpp",
        "quantize distilbert/distilgpt2 -o distilgpt2-nf4 --type nf4",
        selectingOptions(
            {typeOption(),
             Option{"--method", "METHOD", "nearest, importance or feedback (default: the best that the inputs allow)"}
                 .offering({"nearest", "importance", "feedback"}),
             calibrationTextOption,
             textOnlyOption,
             calibrationContextOption,
             {"--imatrix", "FILE", "An importance matrix, as GGUF or .dat, for llama.cpp's types"},
             {"--block-size", "N", "How many values share a scale, where the type has a choice"},
             {"--double-quant", "", "Quantize the scales of NF4 or FP4 too"},
             Option{"--storage", "DTYPE", "Label the bytes of NF4 or FP4 as uint8 (default), fp16, bf16 or fp32"}
                 .offering({"uint8", "fp16", "bf16", "fp32"}),
             {"--tensor-type", "GLOB=TYPE", "Give the tensors that match their own type (repeatable)",
              Option::Count::Repeated}}),
        quantize};
}

} // namespace ws::cli
