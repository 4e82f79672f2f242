#include "tensor/content.h"

#include "edit/prune/estimate.h"

namespace ws {

namespace {

std::vector<std::string> textsOf(Job& job, const Tensor& matrix, const Heatmap& map) {
    constexpr size_t mostPrinted = 4000;
    const bool arePrinted = map.rowStep == 1 && map.columnStep == 1 && map.cells.size() <= mostPrinted;
    return arePrinted ? entryTexts(job, matrix, map.region) : std::vector<std::string>();
}

/// Sampled, unless the exact one comes as soon.
std::shared_ptr<const Heatmap> quickMapOf(Job& job, const Tensor& matrix, const ContentRequest& request) {
    const auto sketch = sketchOf(job, matrix, request.region, request.cells.width(), request.cells.height());
    return sketch ? sketch : heatmapOf(job, matrix, request.region, request.cells.width(), request.cells.height());
}

} // namespace

TensorContent contentOf(Job& job, const ContentRequest& request) {
    const TensorPtr matrix = request.sheet.of(request.shown);
    const auto map = heatmapOf(job, *matrix, request.region, request.cells.width(), request.cells.height());
    TensorContent content{
        {map, landmarksOf(*map)}, {}, summarizeValues(job, *request.shown), summarizeValues(job, *request.scale), {}};
    content.colourRange = content.scale.colourRange(map->rowStep * map->columnStep);
    content.picture.texts = textsOf(job, *matrix, *map);
    if (request.rmse) {
        content.rmse = request.rmse(job);
    }
    if (request.levels) {
        content.levels = request.levels(job);
    }
    if (request.counted) {
        content.counted = summarizeValues(job, *request.counted);
    }
    content.threshold = thresholdOf(job, *request.shown, false);
    return content;
}

TensorContent estimateOf(Job& job, const ContentRequest& request) {
    const Tensor& shown = *request.shown;
    const Tensor& before = *request.scale;
    TensorContent content{{},
                          {},
                          estimateSummary(job, shown, before),
                          summarizeValues(job, before),
                          estimateChange(job, shown, before).rmse(),
                          thresholdOf(job, shown, true),
                          true};
    const std::optional<double> threshold = soleThresholdOf(job, shown, before);
    if (!threshold) {
        const TensorPtr matrix = request.sheet.of(request.shown);
        content.picture.map = quickMapOf(job, *matrix, request);
        content.picture.texts = textsOf(job, *matrix, *content.picture.map);
    } else {
        const TensorPtr matrix = request.sheet.of(request.scale);
        const auto map = quickMapOf(job, *matrix, request);
        content.picture.map = std::make_shared<const Heatmap>(estimateHeatmap(job, *map, before, *threshold));
        content.picture.texts = textsOf(job, *matrix, *map);
        for (size_t cell = 0; cell < content.picture.texts.size(); ++cell) {
            if (content.picture.map->cells[cell].peak == 0) {
                content.picture.texts[cell] = "0";
            }
        }
    }
    return content;
}

TensorContent sketchOf(Job& job, const ContentRequest& request) {
    TensorContent content{};
    content.picture.map =
        sketchOf(job, *request.sheet.of(request.shown), request.region, request.cells.width(), request.cells.height());
    if (content.picture.map) {
        const double reach = usualPeakOf(*content.picture.map);
        content.colourRange = {-reach, reach};
    }
    return content;
}

} // namespace ws
