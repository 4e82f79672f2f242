#include "running.h"

#include "output.h"

#include "edit/evaluated.h"
#include "inference/encoders/encoder_network.h"
#include "inference/evaluation/evaluate.h"
#include "tokenizer/texts.h"

#include <spdlog/spdlog.h>

namespace ws::cli {

Options runningOptions(const Options& own) {
    Options options{pathOption};
    options.insert(options.end(), own.begin(), own.end());
    options.insert(
        options.end(),
        {Option{"--attention", "NAME",
                "auto, math, flash_attention, efficient_attention or cudnn_attention (default: auto)"}
             .offering({attentionNames.begin(), attentionNames.end()}),
         Option{"--dtype", "TYPE", "Multiply matrices in f32, bf16, int16 or the fastest of them (default: f32)"}
             .offering({precisionNames.begin(), precisionNames.end()}),
         deviceOption, jsonOption, threadsOption});
    return options;
}

RunSettings runSettingsFrom(const Arguments& arguments) {
    return {DeviceRequest::parse(arguments.text("--device", "auto")),
            parseAttention(arguments.text("--attention", "auto")), arguments.integer("--context"),
            parsePrecision(arguments.text("--dtype", "f32"))};
}

void requireFittingData(Job& job, const Arguments& arguments, const Model& model) {
    const std::optional<ExampleKind> kind = exampleKindOf(model);
    const char* needed = kind == ExampleKind::Texts ? "--table" : "--images";
    if (kind ? arguments.has(needed) : !arguments.has("--table") && !arguments.has("--images")) {
        return;
    }
    if (const std::string why = whyNotRunnable(job, model); !why.empty()) {
        throw Error(why);
    }
    if (!kind) {
        failAt(model.container.path, "it is a language model; evaluate it with --text FILE.");
    }
    failAt(model.container.path, "it classifies or embeds {}, and predicts no text; evaluate it with {} {}.",
           kind == ExampleKind::Texts ? "whole texts" : "pictures", needed,
           kind == ExampleKind::Texts ? "FILE" : "DIR");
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

Model editedBy(Job& job, const Model& source, const Recipe& recipe, const Arguments& arguments) {
    EditedModel edited = modelToEvaluate(job, source, recipe, runSettingsFrom(arguments).device);
    warnOfAll(edited.warnings);
    warnOfAll(edited.valueWarnings(job));
    return std::move(edited.model);
}

void addRunJson(const RunReport& report, Json& result) {
    result.update({{"device", report.device},
                   {"dtype", report.precision},
                   {"attention", report.attention},
                   {"load_seconds", report.loadSeconds},
                   {fmt::format("{}_per_second", report.counted), report.tokensPerSecond},
                   {"peak_memory", report.peakBytes},
                   {"peak_device_memory", report.peakDeviceBytes > 0 ? Json(report.peakDeviceBytes) : Json()}});
}

std::string runText(const RunReport& report) {
    return fmt::format(
        "On {} in {}{}: {:.1f} s of loading, {} {} a second, {} of memory at the peak{}.\n", report.device,
        report.precision, report.attention.empty() ? "" : " with " + report.attention, report.loadSeconds,
        formatCount(std::llround(report.tokensPerSecond)), report.counted, formatBytes(report.peakBytes),
        report.peakDeviceBytes > 0 ? fmt::format(" and {} of the GPU's", formatBytes(report.peakDeviceBytes)) : "");
}

} // namespace ws::cli
