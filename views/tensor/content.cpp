#include "tensor/content.h"

namespace ws {

TensorContent contentOf(Job& job, const ContentRequest& request) {
    constexpr size_t mostPrinted = 4000;
    const TensorPtr matrix = request.sheet.of(request.shown);
    const auto map = heatmapOf(job, *matrix, request.region, request.cells.width(), request.cells.height());
    TensorContent content{
        {map, landmarksOf(*map)}, {}, portraitOf(job, *request.shown), portraitOf(job, *request.scale), {}};
    content.colourRange = content.scale.colourRange(map->rowStep * map->columnStep);
    if (map->rowStep == 1 && map->columnStep == 1 && map->cells.size() <= mostPrinted) {
        content.picture.texts = entryTexts(job, *matrix, map->region);
    }
    if (request.rmse) {
        content.rmse = request.rmse(job);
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
