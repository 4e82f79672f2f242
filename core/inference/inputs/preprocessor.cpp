#include "inference/inputs/preprocessor.h"

#include "architecture/config_values.h"
#include "base/text.h"

#include <cmath>

namespace ws {
namespace {

[[noreturn]] void refuseSetting(const Json& config, const char* key) {
    refuse("its preprocessor sets {} to {}, which is not implemented", key, config.value(key, Json()).dump());
}

bool isSwitchedOn(const Json& config, const char* key, bool fallback) {
    return setting(config, key) != nullptr ? isTrue(setting(config, key)) : fallback;
}

/// One for all channels, or one for each.
std::vector<float> channelValues(const Json& config, const char* key, const Json& fallback, int64_t channels) {
    std::vector<float> values;
    for (const Json& value : setting(config, key) != nullptr ? config[key] : fallback) {
        values.push_back(static_cast<float>(asNumber(&value).value_or(NAN)));
    }
    if ((values.size() != 1 && std::ssize(values) != channels) ||
        !std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
        refuse("its preprocessor has no {} for {}", key, countOf(channels, "channel"));
    }
    return values;
}

/// A number, a pair or an object. One length stands for the shorter side.
Shape sidesIn(const Json& config, const char* key, bool isNumberASquare) {
    Json stated = config.value(key, Json());
    if (stated.is_object()) {
        for (auto item = stated.begin(); item != stated.end();) {
            item = item->is_null() ? stated.erase(item) : std::next(item);
        }
        stated = stated.size() == 1   ? Json::array({stated["shortest_edge"]})
                 : stated.size() == 2 ? Json::array({stated.value("height", Json()), stated.value("width", Json())})
                                      : Json();
    } else if (stated.is_number()) {
        stated = Json(isNumberASquare ? 2 : 1, stated);
    }
    const Shape sides = asSizes(&stated).value_or(Shape());
    if (sides.empty() || sides.size() > 2 || std::ranges::min(sides) < 1 || std::ranges::max(sides) > INT16_MAX) {
        refuseSetting(config, key);
    }
    return sides;
}

int64_t beforeCropping(int64_t side, const Json& config) {
    constexpr double usualShare = 0.875;
    const double share = numberIn(config, "crop_pct", usualShare);
    if (share < 0.1 || share > 2) {
        refuseSetting(config, "crop_pct");
    }
    return std::max<int64_t>(1, static_cast<int64_t>(static_cast<double>(side) / share));
}

void readConvNextSizes(const Json& config, Preprocessor& preprocessor) {
    constexpr int64_t squashedFrom = 384;
    const Shape sides = setting(config, "size") != nullptr ? sidesIn(config, "size", false) : Shape{squashedFrom};
    if (sides.size() != 1) {
        refuseSetting(config, "size");
    }
    if (isSwitchedOn(config, "do_center_crop", false)) {
        refuseSetting(config, "do_center_crop");
    }
    preprocessor.resized = preprocessor.size = {sides[0], sides[0]};
    preprocessor.shorterSide = sides[0] < squashedFrom ? beforeCropping(sides[0], config) : 0;
}

void readPlainSizes(const Json& config, Preprocessor& preprocessor) {
    const Shape sides = setting(config, "size") != nullptr
                            ? sidesIn(config, "size", isSwitchedOn(config, "default_to_square", true))
                            : Shape{224, 224};
    preprocessor.shorterSide = sides.size() == 1 ? sides[0] : 0;
    preprocessor.resized = sides;
    preprocessor.size = isSwitchedOn(config, "do_center_crop", false) ? sidesIn(config, "crop_size", true) : sides;
    if (preprocessor.size.size() != 2) {
        refuse("its preprocessor leaves pictures of different sizes, which is not implemented");
    }
}

/// A negative margin pads with black.
Array croppedInMiddle(const Array& picture, const Shape& size, bool roundsMargin) {
    Shape padding;
    for (const size_t side : {1U, 0U}) {
        const int64_t excess = picture.size(static_cast<int64_t>(side) + 2) - size[side];
        const int64_t before = roundsMargin && excess > 0 ? std::llrint(static_cast<double>(excess) / 2) : excess / 2;
        padding.insert(padding.end(), {-before, before - excess});
    }
    return picture.call("constant_pad_nd", {padding});
}

/// With Pillow's weights, which are in 65,536ths.
Array inGrey(const Array& picture) {
    const Array weights = Array::of(std::array<int64_t, 3>{19'595, 38'470, 7471}).reshape({3, 1, 1});
    return (picture * weights)
        .sum(1, true)
        .call("add.Scalar", {32'768})
        .call("__rshift__.Scalar", {16})
        .to(ArrayType::UInt8);
}

} // namespace

Array Preprocessor::operator()(const Array& picture, const std::filesystem::path& path) const {
    const int64_t shorter = std::min(picture.size(2), picture.size(3));
    const Shape sides = shorterSide == 0
                            ? resized
                            : Shape{picture.size(2) * shorterSide / shorter, picture.size(3) * shorterSide / shorter};
    if (sides[0] > mostPixels / sides[1]) {
        failAt(path, "it would be resized to {} by {} pixels, which passes the limit; crop it.", sides[1], sides[0]);
    }
    const Array bytes = croppedInMiddle(
        resizedPicture(channels == 1 ? inGrey(picture) : picture, sides[0], sides[1], resampling), size, roundsMargin);
    return (bytes.to(ArrayType::Float32) * scale - Array::of(means).reshape({-1, 1, 1})) /
           Array::of(deviations).reshape({-1, 1, 1});
}

Key Preprocessor::key() const {
    return makeKey("preprocessor", shorterSide, resized, size, roundsMargin, resampling, scale, means, deviations,
                   channels);
}

Preprocessor transformersPreprocessor(const Json& config, const std::string& usualClass, int64_t channels) {
    const char* classKey = config.contains("image_processor_type") ? "image_processor_type" : "feature_extractor_type";
    const std::string stated = asText(member(config, classKey));
    const std::string name =
        stated.empty() ? usualClass
                       : stated.substr(0, std::min(stated.find("ImageProcessor"), stated.find("FeatureExtractor")));
    if (!isOneOf(name, {"ViT", "ConvNext"})) {
        refuseSetting(config, classKey);
    }
    for (const auto& [key, usual] : {std::pair{"do_resize", true}, {"do_pad", false}}) {
        if (isSwitchedOn(config, key, usual) != usual) {
            refuseSetting(config, key);
        }
    }
    const bool isConvNext = name == "ConvNext";
    Preprocessor preprocessor{.roundsMargin = false, .means = {0}, .deviations = {1}, .channels = channels};
    (isConvNext ? readConvNextSizes : readPlainSizes)(config, preprocessor);
    const int64_t filter =
        setting(config, "resample") != nullptr ? asSize(setting(config, "resample")).value_or(0) : (isConvNext ? 3 : 2);
    if (filter < 1 || filter > 3) {
        refuseSetting(config, "resample");
    }
    preprocessor.resampling = static_cast<Resampling>(filter);
    preprocessor.scale =
        isSwitchedOn(config, "do_rescale", true) ? numberIn(config, "rescale_factor", preprocessor.scale) : 1;
    if (isSwitchedOn(config, "do_normalize", true)) {
        preprocessor.means = channelValues(config, "image_mean", 0.5, channels);
        preprocessor.deviations = channelValues(config, "image_std", 0.5, channels);
    }
    return preprocessor;
}

Preprocessor timmPreprocessor(const Json& config, int64_t channels) {
    const auto textOr = [&](const char* key, const char* fallback) {
        return setting(config, key) != nullptr ? asText(setting(config, key)) : fallback;
    };
    const Shape input = setting(config, "input_size") != nullptr
                            ? asSizes(setting(config, "input_size")).value_or(Shape())
                            : Shape{3, 224, 224};
    if (input.size() != 3 || input[1] != input[2] || input[1] < 1 || input[1] > INT16_MAX) {
        refuseSetting(config, "input_size");
    }
    const std::string mode = textOr("crop_mode", "center");
    if (!isOneOf(mode, {"center", "squash"})) {
        refuseSetting(config, "crop_mode");
    }
    const std::string filter = textOr("interpolation", config.empty() ? "bilinear" : "bicubic");
    if (!isOneOf(filter, {"bilinear", "bicubic", "lanczos"})) {
        refuseSetting(config, "interpolation");
    }
    const int64_t side = beforeCropping(input[1], config);
    return {.shorterSide = mode == "center" ? side : 0,
            .resized = {side, side},
            .size = {input[1], input[2]},
            .resampling = filter == "bilinear"  ? Resampling::Bilinear
                          : filter == "bicubic" ? Resampling::Bicubic
                                                : Resampling::Lanczos,
            .means = channelValues(config, "mean", {0.485, 0.456, 0.406}, channels),
            .deviations = channelValues(config, "std", {0.229, 0.224, 0.225}, channels),
            .channels = channels};
}

} // namespace ws
