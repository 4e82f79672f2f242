// Folds blocks of logits into running sums, so that not even one token's are ever held whole.

#include "inference/engine/common_module.h"

#include <ATen/ops/empty.h>

#include <cmath>
#include <span>

namespace ws {
namespace {

using at::Tensor;

std::vector<double> toHost(const Tensor& values) {
    const Tensor wide = values.to(at::kCPU, at::kDouble).contiguous();
    return {wide.const_data_ptr<double>(), wide.const_data_ptr<double>() + wide.numel()};
}

Tensor indicesOn(at::Device device, const std::vector<int64_t>& indices) {
    const Tensor table = at::empty({std::ssize(indices)}, at::kLong);
    std::ranges::copy(indices, table.data_ptr<int64_t>());
    return table.to(device);
}

void noteTargets(const Tensor& logits, int64_t firstId, std::span<WsTokenSums> sums, size_t side) {
    const int64_t ids = logits.size(1);
    std::vector<int64_t> places;
    for (size_t token = 0; token < sums.size(); ++token) {
        if (const int64_t column = sums[token].target - firstId; column >= 0 && column < ids) {
            places.push_back(static_cast<int64_t>(token) * ids + column);
        }
    }
    const std::vector<double> found = toHost(logits.take(indicesOn(logits.device(), places)));
    for (size_t index = 0; index < places.size(); ++index) {
        sums[static_cast<size_t>(places[index] / ids)].sides[side].target = found[index];
    }
}

/// Finding where a peak is costs much more than finding it, and most blocks hold no new one.
void noteBest(const Tensor& logits, const std::vector<double>& peaks, int64_t firstId, std::span<WsTokenSums> sums,
              size_t side) {
    std::vector<int64_t> rows;
    for (size_t token = 0; token < sums.size(); ++token) {
        if (peaks[token] > sums[token].sides[side].peak) {
            rows.push_back(static_cast<int64_t>(token));
        }
    }
    const std::vector<double> columns = toHost(logits.index_select(0, indicesOn(logits.device(), rows)).argmax(1));
    for (size_t index = 0; index < rows.size(); ++index) {
        sums[static_cast<size_t>(rows[index])].sides[side].best = firstId + static_cast<int64_t>(columns[index]);
    }
}

/// Overwrites `logits`, and `differences` if it is defined.
void fold(const Tensor& logits, const Tensor& differences, int64_t firstId, std::span<WsTokenSums> sums, size_t side) {
    const Tensor peakColumn = logits.amax(1, true);
    const std::vector<double> peaks = toHost(peakColumn);
    noteTargets(logits, firstId, sums, side);
    noteBest(logits, peaks, firstId, sums, side);
    // Below this an exponential adds nothing, and takes a slow path.
    constexpr double negligible = -60;
    const std::vector<double> totals = toHost(logits.sub_(peakColumn).clamp_min_(negligible).exp_().sum(1));
    const std::vector<double> crosses =
        differences.defined() ? toHost(differences.mul_(logits).sum(1)) : std::vector<double>(sums.size());
    for (size_t token = 0; token < sums.size(); ++token) {
        WsLogitSums& own = sums[token].sides[side];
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

const char* addLogits(WsPlace place, const WsLogitBlock* block) {
    return runGuarded(place.threads, [&] {
        std::array<Tensor, 2> logits;
        for (size_t side = 0; side < logits.size(); ++side) {
            if (const WsArray* head = block->heads[side]) {
                const Tensor states = hostMatrix(block->states[side], block->tokens, head->values.size(1));
                logits[side] = states.to(deviceOf(place)).mm(head->values.t());
            }
        }
        const Tensor differences = logits[0].defined() && logits[1].defined() ? logits[0].sub(logits[1]) : Tensor();
        for (size_t side = 0; side < logits.size(); ++side) {
            if (logits[side].defined()) {
                fold(logits[side], side == 0 ? differences : Tensor(), block->firstId,
                     {block->sums, static_cast<size_t>(block->tokens)}, side);
            }
        }
    });
}

} // namespace ws
