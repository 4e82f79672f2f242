#pragma once

#include "base/json.h"
#include "inference/inputs/pictures.h"

namespace ws {

/// How a model wants its pictures: resized, cropped in the middle, and normalized.
struct Preprocessor {
    int64_t shorterSide = 0;  ///< What that is resized to, keeping the proportions. 0 to resize to `resized`.
    Shape resized{};          ///< Height and width
    Shape size{};             ///< Height and width, once cropped
    bool roundsMargin = true; ///< An odd margin is halved to the even number as in torchvision, or else rounded down
    Resampling resampling = Resampling::Bilinear;
    double scale = 1.0 / 255;
    std::vector<float> means{};
    std::vector<float> deviations{};
    int64_t channels = 3; ///< Or 1 for grey

    /// From bytes to floats, 1 by channels by height by width. `path` is for an error.
    Array operator()(const Array& picture, const std::filesystem::path& path) const;
    Key key() const;
};

/// These refuse a setting that is not implemented. `usualClass` is such as "ViT", for a config that names none.
Preprocessor transformersPreprocessor(const Json& config, const std::string& usualClass, int64_t channels);
/// From its `pretrained_cfg`. An empty one gives what is usual for ImageNet, as in torchvision.
Preprocessor timmPreprocessor(const Json& config, int64_t channels);

} // namespace ws
