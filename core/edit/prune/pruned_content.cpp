#include "edit/prune/pruned_content.h"

#include "edit/prune/estimate.h"

namespace ws {

TensorContent contentWithThreshold(Job& job, const ContentRequest& request) {
    TensorContent content = contentOf(job, request);
    content.threshold = thresholdOf(job, *request.shown, false);
    return content;
}

TensorContent estimatePrunedContent(Job& job, const ContentRequest& request) {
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
    HeatmapPicture& picture = content.picture;
    picture = quickPictureOf(job, threshold ? request.scale : request.shown, request);
    if (threshold) {
        picture.map = std::make_shared<const Heatmap>(estimateHeatmap(job, *picture.map, before, *threshold));
        for (size_t cell = 0; cell < picture.texts.size(); ++cell) {
            if (picture.map->cells[cell].peak == 0) {
                picture.texts[cell] = "0";
            }
        }
    }
    return content;
}

} // namespace ws
