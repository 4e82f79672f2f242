#include "editing.h"

#include "base/text.h"
#include "compute/loader.h"
#include "edit/quantize/types.h"
#include "study/size_search.h"

#include <fmt/ranges.h>

namespace ws::cli {
namespace {

std::optional<SizeLimit> limitFrom(const Arguments& arguments) {
    const std::array ways{"--type", "--size", "--bits", "--gpu-memory"};
    if (std::ranges::count_if(ways, [&](const char* option) { return arguments.has(option); }) != 1) {
        fail<UsageError>("Give one of --type, --size, --bits and --gpu-memory.");
    }
    if (arguments.has("--for-context") && !arguments.has("--gpu-memory")) {
        fail<UsageError>("--for-context is for --gpu-memory; leave it out.");
    }
    constexpr int64_t usualServedContext = 8192;
    if (arguments.has("--gpu-memory")) {
        return SizeLimit::parseMemory(arguments.text("--gpu-memory"),
                                      arguments.integer("--for-context").value_or(usualServedContext));
    }
    return arguments.has("--size")   ? std::optional(SizeLimit::parseSize(arguments.text("--size")))
           : arguments.has("--bits") ? std::optional(SizeLimit::parseBits(arguments.text("--bits")))
                                     : std::nullopt;
}

Recipe fitted(Job& job, const Arguments& arguments, Recipe recipe, const SizeLimit& limit) {
    const fs::path output = arguments.text("--output");
    if (output.empty() && !arguments.has("--dry-run")) {
        fail<UsageError>("There is nowhere to write; give -o OUT, or --dry-run for a preview.");
    }
    const Target target = output.empty() ? Target::Gguf : targetOf(output);
    auto& step = std::get<QuantizeStep>(recipe.steps.front().edit);
    step.type = target == Target::Gguf ? "q4_0" : "w4a16";
    step.method = step.imatrix.empty() ? step.method.value_or(QuantizeStep::Method::Feedback) : step.method;
    recipe.validate();
    const ModelPtr source = openModel(job, arguments.text("PATH"));
    SizeSearch search(job, source, recipe, target,
                      chooseBackend(DeviceRequest::parse(arguments.text("--device", "auto")), job.threads()));
    const int64_t budget = search.budgetFor(limit);
    search.measure(job);
    return search.recipeWithin(job, budget);
}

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
    const std::optional<SizeLimit> limit = limitFrom(arguments);
    Recipe recipe{{{std::move(step)}}};
    runRecipe(job, arguments, limit ? fitted(job, arguments, recipe, *limit) : recipe);
}

Option typeOption() {
    Option option{"--type", "TYPE", ""};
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
             {"--size", "SIZE", "Choose each tensor's type to fill a size, such as 700MB or 30% of the source"},
             {"--bits", "N", "The same for an average of bits for each weight"},
             {"--gpu-memory", "SIZE", "The same for what fits a GPU beside the cache"},
             {"--for-context", "N", "The tokens of that cache (default: 8192)"},
             Option{"--method", "METHOD", "nearest, importance or feedback (default: the best that the inputs allow)"}
                 .offering({"nearest", "importance", "feedback"}),
             calibrationTextOption,
             textOnlyOption,
             calibrationContextOption,
             calibrationTableOption,
             calibrationImagesOption,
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
