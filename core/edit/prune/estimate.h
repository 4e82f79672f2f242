#pragma once

// What pruning will do, told at once from the distributions that the first scan left in the cache.

#include "analysis/pictures/heatmap.h"
#include "analysis/pictures/value_summary.h"
#include "edit/prune/pruner.h"

namespace ws {

/// What is left of any tensor. For one that is not pruned, it is counted.
std::shared_ptr<const Magnitudes> estimateMagnitudes(Job& job, const Tensor& tensor);

struct CutEstimate {
    double threshold = 0;
    double tieShare = 0; ///< What goes of the entries at the threshold
    double share = 0;    ///< And of all the unmasked ones
};
CutEstimate estimateCut(Job& job, const PruningPool& pool);

/// Whether `edited` is `reference` with nothing but pruning done to it.
bool isOnlyPruned(const Tensor& edited, const Tensor& reference);

/// These need `isOnlyPruned`.
Change estimateChange(Job& job, const Tensor& edited, const Tensor& reference);
ValueSummary estimateSummary(Job& job, const Tensor& edited, const Tensor& reference);

/// The threshold of the tensor's last step, if that prunes by magnitude.
std::optional<double> thresholdOf(Job& job, const Tensor& edited, bool isEstimate);

/// Empty unless the tensor is `reference` under thresholds alone.
std::optional<double> soleThresholdOf(Job& job, const Tensor& edited, const Tensor& reference);

/// The picture of `reference` after a threshold, from its picture before. Peaks are exact but for ties. A cell's share
/// of zeros is what its peak leads one to expect.
Heatmap estimateHeatmap(Job& job, const Heatmap& before, const Tensor& reference, double threshold);

} // namespace ws
