#include "analysis/health/checks.h"

#include "analysis/pictures/sheet.h"
#include "analysis/statistics/norms.h"

#include <cmath>
#include <numeric>

namespace ws::health {
namespace {

/// Outliers are at most one channel in this many.
constexpr int64_t fewChannels = 8;

/// The rows or the columns of a weight. A convolution's are its output and input channels.
struct Channels {
    std::string noun;
    size_t dimension;
    std::vector<double> norms;
    double median;
};

std::vector<Channels> channelsOf(Job& job, const CheckedTensor& checked) {
    const Tensor& tensor = *checked.weight.values;
    const Shape& shape = tensor.shape();
    const MatrixSize size = asMatrix(shape);
    if (!isParameter(checked.weight.role) || size.rows < 2 || size.rows != shape[0] || size.columns < 2 ||
        std::max(size.rows, size.columns) > longestNormedSide || checked.statistics.finite < tensor.elements() ||
        checked.statistics.zeros == tensor.elements()) {
        return {};
    }
    const auto norms = normsOf(job, tensor);
    const bool isMatrix = shape.size() == 2;
    const bool isConvolution = checked.weight.role == Role::Convolution;
    std::vector<Channels> sides{{isConvolution ? "filter" : isMatrix ? "row" : "slice", 0, norms->rows, 0}};
    if (isMatrix || isConvolution) {
        Channels& inputs = sides.emplace_back(Channels{isMatrix ? "column" : "input channel", 1, {}, 0});
        const int64_t kernel = size.columns / shape[1];
        for (auto first = norms->columns.begin(); first != norms->columns.end(); first += kernel) {
            inputs.norms.push_back(std::sqrt(std::inner_product(first, first + kernel, first, 0.0)));
        }
    }
    for (Channels& side : sides) {
        side.median = medianOf(side.norms);
    }
    return sides;
}

Finding findingOn(const CheckedTensor& checked, const Channels& side, const std::vector<size_t>& channels,
                  Severity severity, std::string_view state) {
    constexpr size_t mostPositions = 8;
    Finding finding{severity, {}};
    std::vector<std::string> numbers;
    for (const size_t channel : channels) {
        numbers.push_back(std::to_string(channel));
        if (finding.positions.size() < mostPositions) {
            finding.positions.emplace_back(checked.weight.values->shape().size())[side.dimension] =
                static_cast<int64_t>(channel);
        }
    }
    finding.message = fmt::format("{} of {} {} {}: {}.", formatCount(std::ssize(channels)),
                                  countOf(std::ssize(side.norms), side.noun), channels.size() == 1 ? "is" : "are",
                                  state, listSome(numbers));
    return finding;
}

std::vector<size_t> channelsWhere(const Channels& side, const std::function<bool(double)>& test) {
    std::vector<size_t> found;
    for (size_t channel = 0; channel < side.norms.size(); ++channel) {
        if (test(side.norms[channel])) {
            found.push_back(channel);
        }
    }
    return found;
}

/// The median norm is too low if most channels are dead, and the largest is too high if one is an outlier.
double livingNorm(std::vector<double> norms) {
    const auto high = norms.begin() + std::min(std::ssize(norms) - 1, ceilDiv(std::ssize(norms), fewChannels));
    std::ranges::nth_element(norms, high, std::greater());
    return *high;
}

} // namespace

Findings findDeadChannels(Job& job, const CheckedTensor& checked) {
    constexpr double deadShare = 1e-6;
    Findings findings;
    for (const Channels& side : channelsOf(job, checked)) {
        const double limit = deadShare * livingNorm(side.norms);
        const std::vector<size_t> dead = channelsWhere(side, [&](double norm) { return norm <= limit; });
        // Padding tokens have rows of zeros, and weight decay switches off some filters of most convolutional nets.
        const Role role = checked.weight.role;
        const bool isUsual = role == Role::Embedding || role == Role::Head || role == Role::Other ||
                             (role == Role::Convolution && 2 * dead.size() < side.norms.size());
        if (!dead.empty()) {
            const bool areZero = std::ranges::all_of(dead, [&](size_t channel) { return side.norms[channel] == 0; });
            findings.push_back(findingOn(checked, side, dead, isUsual ? Severity::Info : Severity::Warning,
                                         areZero ? "dead (all zero)" : "dead (nearly zero)"));
        }
    }
    return findings;
}

Findings findOutlierChannels(Job& job, const CheckedTensor& checked) {
    // Trained transformers have channels of several times the median.
    constexpr double notable = 8;
    constexpr double alarming = 50;
    Findings findings;
    for (const Channels& side : channelsOf(job, checked)) {
        std::vector<size_t> outliers = channelsWhere(side, [&](double norm) { return norm > notable * side.median; });
        // If many channels are far above the median, the rest are dead, and these are no outliers.
        if (outliers.empty() || side.median == 0 || std::ssize(outliers) > std::ssize(side.norms) / fewChannels) {
            continue;
        }
        std::ranges::stable_sort(outliers, std::greater(), [&](size_t channel) { return side.norms[channel]; });
        const double ratio = side.norms[outliers.front()] / side.median;
        // Tables of positions and token types use only a few of their columns: GPT-2's reach 133 times, BERT's 95.
        const bool isUsual = checked.weight.role == Role::Embedding && side.dimension == 1;
        findings.push_back(
            findingOn(checked, side, outliers, ratio > alarming && !isUsual ? Severity::Warning : Severity::Info,
                      fmt::format("{} {:.3g} times the median norm",
                                  outliers.size() == 1 ? "an outlier, at" : "outliers, at up to", ratio)));
    }
    return findings;
}

} // namespace ws::health
