#include "inference/evaluation/logit_sums.h"

namespace ws {
namespace {

void noteTargets(const Array& logits, int64_t firstId, std::span<TokenSums> sums, size_t side) {
    const int64_t ids = logits.size(1);
    std::vector<int64_t> places;
    for (size_t token = 0; token < sums.size(); ++token) {
        if (const int64_t column = sums[token].target - firstId; column >= 0 && column < ids) {
            places.push_back(static_cast<int64_t>(token) * ids + column);
        }
    }
    const std::vector<double> found = logits.call("take", {Array::of(places).beside(logits)}).doubles();
    for (size_t index = 0; index < places.size(); ++index) {
        sums[static_cast<size_t>(places[index] / ids)].sides[side].target = found[index];
    }
}

/// Finding where a peak is costs much more than finding it, and most blocks hold no new one.
void noteBest(const Array& logits, const std::vector<double>& peaks, int64_t firstId, std::span<TokenSums> sums,
              size_t side) {
    std::vector<int64_t> rows;
    for (size_t token = 0; token < sums.size(); ++token) {
        if (peaks[token] > sums[token].sides[side].peak) {
            rows.push_back(static_cast<int64_t>(token));
        }
    }
    const std::vector<int64_t> columns = logits.take(0, Array::of(rows)).call("argmax", {1}).integers();
    for (size_t index = 0; index < rows.size(); ++index) {
        sums[static_cast<size_t>(rows[index])].sides[side].best = firstId + columns[index];
    }
}

void foldSide(const Array& logits, const Array& differences, int64_t firstId, std::span<TokenSums> sums, size_t side) {
    const Array peakColumn = logits.call("amax", {Shape{1}, true});
    const std::vector<double> peaks = peakColumn.doubles();
    noteTargets(logits, firstId, sums, side);
    noteBest(logits, peaks, firstId, sums, side);
    // Below this an exponential adds nothing, and takes a slow path.
    constexpr double negligible = -60;
    const std::vector<double> totals =
        logits.call("sub_.Tensor", {peakColumn}).call("clamp_min_", {negligible}).call("exp_").sum(1).doubles();
    const std::vector<double> crosses =
        differences ? differences.call("mul_.Tensor", {logits}).sum(1).doubles() : std::vector<double>(sums.size());
    for (size_t token = 0; token < sums.size(); ++token) {
        LogitSums& own = sums[token].sides[side];
        const double peak = std::max(own.peak, peaks[token]);
        const double kept = std::exp(own.peak - peak);
        const double added = std::exp(peaks[token] - peak);
        own.peak = peak;
        own.total = own.total * kept + totals[token] * added;
        if (side == 0) {
            sums[token].cross = sums[token].cross * kept + crosses[token] * added;
        }
    }
}

} // namespace

void foldLogits(const std::array<Array, 2>& logits, int64_t firstId, std::span<TokenSums> sums) {
    const Array differences = logits[0] && logits[1] ? logits[0] - logits[1] : Array();
    for (size_t side = 0; side < logits.size(); ++side) {
        if (logits[side]) {
            foldSide(logits[side], side == 0 ? differences : Array(), firstId, sums, side);
        }
    }
}

} // namespace ws
