#include "evaluate/wording.h"

#include "base/text.h"
#include "common/widgets.h"

#include <cmath>

namespace ws {

std::string formatPerplexity(double value) {
    if (!std::isfinite(value)) {
        return std::isnan(value) ? "NaN" : "∞";
    }
    return value >= 1e7    ? fmt::format("{:.2e}", value)
           : value >= 1000 ? formatCount(std::llround(value))
                           : fmt::format("{:.{}f}", value, value < 10 ? 3 : 2);
}

std::string formatStandardError(double error) {
    return error < 100    ? fmt::format("{:.{}g}", error, error < 10 ? 2 : 3)
           : error < 1000 ? fmt::format("{:.0f}", error)
                          : formatPerplexity(error);
}

std::string formatGrowth(double before, double after) {
    const double ratio = after / before;
    if (!std::isfinite(ratio)) {
        return "–";
    }
    if (ratio > 2) {
        return "× " + (ratio < 1000 ? fmt::format("{:.3g}", ratio) : formatPerplexity(ratio));
    }
    return fmt::format("{:+.{}f}%", (ratio - 1) * 100, std::abs(ratio - 1) < 0.1 ? 2 : 1);
}

std::string formatDivergence(double nats) {
    return std::isfinite(nats) ? fmt::format("{:.3g}", nats) : formatPerplexity(nats);
}

std::string formatAgreement(double share) {
    constexpr int64_t whole = 1'000'000'000;
    return formatPercent(std::llround(share * whole), whole);
}

std::string formatCosine(double cosine) {
    return fmt::format("{:.{}f}", cosine, cosine > 0.999 ? 6 : 4);
}

MainFigure mainFigureOf(const Baseline& original) {
    const auto percent = [](double value) { return formatAgreement(value / 100); };
    if (original.task == ModelTask::Language) {
        return {"Perplexity", original.perplexity.value, [](const Damage& damage) { return damage.perplexity.value; },
                formatPerplexity};
    }
    if (original.task == ModelTask::Embedding) {
        return {"Mean cosine", 1, [](const Damage& damage) { return damage.cosine.value_or(1); }, formatCosine};
    }
    return {original.accuracy ? "Accuracy, %" : "Top-1 agreement, %", 100 * original.accuracy.value_or(1),
            [](const Damage& damage) { return 100 * damage.accuracy.value_or(damage.topAgreement); }, percent};
}

std::string describeDamage(const Damage& damage, const Baseline& original) {
    if (damage.cosine) {
        return "mean cosine " + formatCosine(*damage.cosine);
    }
    if (original.task == ModelTask::Classification) {
        return fmt::format("{}mean KL {}, top-1 agreement {}",
                           damage.accuracy ? "accuracy " + formatAgreement(*damage.accuracy) + ", " : "",
                           formatDivergence(damage.meanDivergence), formatAgreement(damage.topAgreement));
    }
    return fmt::format("perplexity {} ± {} ({}), mean KL {}, top-1 agreement {}",
                       formatPerplexity(damage.perplexity.value), formatStandardError(damage.perplexity.standardError),
                       formatGrowth(original.perplexity.value, damage.perplexity.value),
                       formatDivergence(damage.meanDivergence), formatAgreement(damage.topAgreement));
}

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
