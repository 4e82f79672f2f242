#pragma once

#include "analysis/pictures/value_summary.h"
#include "analysis/statistics/samples.h"
#include "plots/heatmap_plot.h"

namespace ws {

/// What a tensor view asks for.
struct ContentRequest {
    TensorPtr shown;
    TensorPtr scale; ///< Sets the colours and the histogram's axis, so that they hold still while a slider moves
    Sheet sheet;
    Region region;
    QSize cells;
    std::function<double(Job&)> rmse;
    std::function<Levels(Job&)> levels{};
    TensorPtr counted{}; ///< For the histogram, if that is not of `shown`
};

/// All that one job computes, so that the plots never show different states.
struct TensorContent {
    HeatmapPicture picture;
    Interval colourRange;
    ValueSummary summary;
    ValueSummary scale;
    std::optional<double> rmse;
    std::optional<double> threshold{}; ///< Of pruning by magnitude
    bool isEstimate = false;
    Levels levels{};
    std::optional<ValueSummary> counted{};
};

TensorContent contentOf(Job& job, const ContentRequest& request);

/// For a tensor that is only pruned from `scale`, whose content was computed before: the content without a
/// scan.
TensorContent estimateOf(Job& job, const ContentRequest& request);

/// Only a sampled picture and its colours. It has no map where the content will come as soon.
TensorContent sketchOf(Job& job, const ContentRequest& request);

} // namespace ws
