#include "evaluate/wording.h"

#include "base/text.h"
#include "common/widgets.h"

#include <cmath>

namespace ws {

std::string describeRun(const RunReport& run) {
    if (run.device.empty()) {
        return {};
    }
    std::vector<std::string> parts{fmt::format("LibTorch on {} in {}", run.device, run.precision)};
    if (!run.attention.empty()) {
        parts.push_back("attention: " + run.attention);
    }
    parts.push_back(fmt::format("loaded in {:.1f} s", run.loadSeconds));
    if (run.tokensPerSecond > 0 && std::isfinite(run.tokensPerSecond)) {
        parts.push_back((run.tokensPerSecond < 100 ? fmt::format("{:.3g}", run.tokensPerSecond)
                                                   : formatCount(std::llround(run.tokensPerSecond))) +
                        " " + run.counted + "/s");
    }
    parts.push_back("peak memory " + formatBytes(run.peakBytes) +
                    (run.peakDeviceBytes > 0 ? ", and " + formatBytes(run.peakDeviceBytes) + " on the GPU" : ""));
    return join(parts, "  ·  ");
}

std::vector<Table::Column> damageColumns(const std::function<Damage(size_t)>& damageOf, const Baseline& original) {
    const auto column = [&](const char* title, int width, const auto& number, const auto& format) {
        const auto valueOf = [damageOf, number](size_t item) { return number(damageOf(item)); };
        // NaN cannot be sorted.
        return Table::Column{
            title, width, [valueOf, format](size_t item) { return format(valueOf(item)); },
            [valueOf](size_t item) { return std::isnan(valueOf(item)) ? std::nullopt : std::optional(valueOf(item)); }};
    };
    if (original.task == ModelTask::Embedding) {
        return {
            column("Mean cosine", 100, [](const Damage& damage) { return damage.cosine.value_or(1); }, formatCosine)};
    }
    std::vector<Table::Column> columns;
    if (original.accuracy) {
        columns = {
            column("Accuracy", 84, [](const Damage& damage) { return damage.accuracy.value_or(0); }, formatAgreement)};
    } else if (original.task == ModelTask::Language) {
        columns = {
            column(
                "Perplexity", 84, [](const Damage& damage) { return damage.perplexity.value; }, formatPerplexity),
            column(
                "± error", 70, [](const Damage& damage) { return damage.perplexity.standardError; },
                formatStandardError),
            column(
                "Change", 76,
                [original](const Damage& damage) { return damage.perplexity.value / original.perplexity.value - 1; },
                [](double growth) { return formatGrowth(1, 1 + growth); })};
    }
    columns.push_back(
        column("Mean KL", 84, [](const Damage& damage) { return damage.meanDivergence; }, formatDivergence));
    columns.push_back(column("Top-1", 62, [](const Damage& damage) { return damage.topAgreement; }, formatAgreement));
    return columns;
}

QString shownProse(std::string_view text) {
    QString prose;
    for (size_t end = text.find_first_of("\n\t"); end != std::string_view::npos; end = text.find_first_of("\n\t")) {
        prose += shown(text.substr(0, end)) + QLatin1Char(text[end]);
        text.remove_prefix(end + 1);
    }
    return prose + shown(text);
}

} // namespace ws
