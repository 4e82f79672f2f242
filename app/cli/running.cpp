#include "running.h"

#include "output.h"

#include "edit/evaluated.h"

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
