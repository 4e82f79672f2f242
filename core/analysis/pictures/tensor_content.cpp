#include "analysis/pictures/tensor_content.h"

namespace ws {
namespace {

std::vector<std::string> textsOf(Job& job, const Tensor& matrix, const Heatmap& map) {
    constexpr size_t mostPrinted = 4000;
    const bool arePrinted = map.rowStep == 1 && map.columnStep == 1 && map.cells.size() <= mostPrinted;
    return arePrinted ? entryTexts(job, matrix, map.region) : std::vector<std::string>();
}

} // namespace

TensorContent contentOf(Job& job, const ContentRequest& request) {
    const TensorPtr matrix = request.sheet.of(request.shown);
    const auto map = heatmapOf(job, *matrix, request.region, request.cellsAcross, request.cellsDown);
    TensorContent content{
        {map, markedCellsOf(*map)}, {}, summarizeValues(job, *request.shown), summarizeValues(job, *request.scale), {}};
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
    return content;
}

HeatmapPicture quickPictureOf(Job& job, const TensorPtr& tensor, const ContentRequest& request) {
    const TensorPtr matrix = request.sheet.of(tensor);
    auto map = sketchOf(job, *matrix, request.region, request.cellsAcross, request.cellsDown);
    if (!map) {
        map = heatmapOf(job, *matrix, request.region, request.cellsAcross, request.cellsDown);
    }
    return {map, {}, textsOf(job, *matrix, *map)};
}

TensorContent sketchOf(Job& job, const ContentRequest& request) {
    TensorContent content{};
    content.picture.map =
        sketchOf(job, *request.sheet.of(request.shown), request.region, request.cellsAcross, request.cellsDown);
    if (content.picture.map) {
        const double reach = usualPeakOf(*content.picture.map);
        content.colourRange = {-reach, reach};
    }
    return content;
}

} // namespace ws
