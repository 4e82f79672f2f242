#pragma once

// All that is plotted of one tensor: its heatmap, its histogram and its figures.

#include "analysis/pictures/heatmap.h"
#include "analysis/pictures/value_summary.h"
#include "analysis/statistics/samples.h"

namespace ws {

/// A heatmap with its marked cells and the texts of its values.
struct HeatmapPicture {
    std::shared_ptr<const Heatmap> map;
    std::vector<size_t> markedCells{};
    std::vector<std::string> texts{}; ///< For each cell, where they are single entries and few
};

struct ContentRequest {
    TensorPtr shown;
    TensorPtr scale; ///< Sets the colours and the histogram's axis, so that they do not change while a slider moves
    Sheet sheet;
    Region region;
    int cellsAcross = 0;
    int cellsDown = 0;
    std::function<double(Job&)> rmse{};
    std::function<Levels(Job&)> levels{};
    TensorPtr counted{}; ///< For the histogram, if that is not of `shown`
};

/// One job computes all of it, so that the plots never show different states.
struct TensorContent {
    HeatmapPicture picture;
    Interval colourRange;
    ValueSummary summary;
    ValueSummary scale;
    std::optional<double> rmse;
    std::optional<double> threshold{}; ///< Of pruning by magnitude. edit/prune/pruned_content.h sets it.
    bool isEstimate = false;
    Levels levels{};
    std::optional<ValueSummary> counted{};
};

TensorContent contentOf(Job& job, const ContentRequest& request);

/// Only a sampled picture and its colours. It has no map where the exact content would take no longer.
TensorContent sketchOf(Job& job, const ContentRequest& request);

/// The request's region of `tensor`, with its texts. It is sampled, unless the exact one would take no longer.
HeatmapPicture quickPictureOf(Job& job, const TensorPtr& tensor, const ContentRequest& request);

} // namespace ws
