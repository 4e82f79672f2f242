#include "study/quality_text.h"

#include "base/text.h"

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

} // namespace ws
