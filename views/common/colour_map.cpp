#include "common/colour_map.h"

#include "common/theme.h"

#include <array>
#include <cmath>

namespace ws {
namespace {

constexpr int steps = 256; // On each side of zero.

int toSrgb(double linear) {
    const double encoded = linear <= 0.0031308 ? 12.92 * linear : 1.055 * std::pow(linear, 1 / 2.4) - 0.055;
    return static_cast<int>(std::lround(255 * std::clamp(encoded, 0.0, 1.0)));
}

/// From Björn Ottosson's Oklab space, in which straight lines look even.
QRgb fromOklab(double lightness, double a, double b) {
    const double l = std::pow(lightness + 0.3963377774 * a + 0.2158037573 * b, 3);
    const double m = std::pow(lightness - 0.1055613458 * a - 0.0638541728 * b, 3);
    const double s = std::pow(lightness - 0.0894841775 * a - 1.2914855480 * b, 3);
    return qRgb(toSrgb(4.0767416621 * l - 3.3077115913 * m + 0.2309699292 * s),
                toSrgb(-1.2684380046 * l + 2.6097574011 * m - 0.3413193965 * s),
                toSrgb(-0.0041960863 * l - 0.7034186147 * m + 1.7076147010 * s));
}

QRgb cellColour(const Heatmap::Cell& cell, double limit) {
    if (!std::isfinite(cell.peak)) {
        return std::isnan(cell.peak) ? qRgb(0x2E, 0xE6, 0x6B) : qRgb(0xFF, 0xE1, 0x1F);
    }
    const QRgb colour = divergingColour(cell.peak / limit);
    const auto mix = [&](int channel, int zero) {
        return channel + static_cast<int>(static_cast<float>(zero - channel) * cell.zeros);
    };
    return qRgb(mix(qRed(colour), theme::window.red()), mix(qGreen(colour), theme::window.green()),
                mix(qBlue(colour), theme::window.blue()));
}

} // namespace

QRgb divergingColour(double position) {
    static const auto table = [] {
        std::array<QRgb, 2 * steps + 1> colours{};
        for (size_t index = 0; index < colours.size(); ++index) {
            const double signedAmount = static_cast<double>(index) / steps - 1;
            const double amount = std::abs(signedAmount);
            const double lightness = 0.93 - 0.39 * amount;
            colours[index] = signedAmount < 0 ? fromOklab(lightness, -0.035 * amount, -0.185 * amount)
                                              : fromOklab(lightness, 0.165 * amount, 0.095 * amount);
        }
        return colours;
    }();
    return table[static_cast<size_t>(std::lround((std::clamp(position, -1.0, 1.0) + 1) * steps))];
}

QImage paintHeatmap(const Heatmap& map, double limit) {
    QImage image(static_cast<int>(map.width), static_cast<int>(map.height), QImage::Format_RGB32);
    for (int y = 0; y < image.height(); ++y) {
        const Heatmap::Cell* cells = map.cells.data() + y * map.width;
        std::transform(cells, cells + map.width, reinterpret_cast<QRgb*>(image.scanLine(y)),
                       [&](const Heatmap::Cell& cell) { return cellColour(cell, limit); });
    }
    return image;
}

} // namespace ws
