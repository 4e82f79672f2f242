#include "common/colour_map.h"

#include <array>
#include <cmath>

namespace ws {
namespace {

constexpr size_t steps = 512;
using ColourTable = std::array<QRgb, steps + 1>;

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

ColourTable tabulate(QRgb (*colourAt)(double)) {
    ColourTable colours{};
    for (size_t index = 0; index <= steps; ++index) {
        colours[index] = colourAt(static_cast<double>(index) / steps);
    }
    return colours;
}

QRgb lookUp(const ColourTable& table, double position) {
    const double inside = position > 0 ? std::min(position, 1.0) : 0;
    return table[(static_cast<size_t>(inside * 2 * steps) + 1) / 2];
}

const ColourTable& divergingTable() {
    static const ColourTable table = tabulate([](double along) {
        const double amount = std::abs(2 * along - 1);
        const double lightness = 0.93 - 0.39 * amount;
        return along < 0.5 ? fromOklab(lightness, -0.035 * amount, -0.185 * amount)
                           : fromOklab(lightness, 0.165 * amount, 0.095 * amount);
    });
    return table;
}

QRgb darkened(QRgb colour, const Heatmap::Cell& cell) {
    constexpr QRgb zero = 0x20242D;
    const auto share = static_cast<uint32_t>(std::max(cell.peak == 0 ? 256.0F : 0.0F, 154 * cell.zeros));
    const auto mix = [&](uint32_t channels) {
        return ((colour & channels) * (256 - share) + (zero & channels) * share) >> 8 & channels;
    };
    return 0xFF000000 | mix(0xFF00FF) | mix(0x00FF00);
}

} // namespace

QRgb divergingColour(double position) {
    return lookUp(divergingTable(), (position + 1) / 2);
}

QRgb sequentialColour(double position) {
    static const ColourTable table = tabulate([](double along) {
        const double hue = 5.2 - 3.4 * along;
        const double chroma = 0.095 + 0.06 * along * along;
        return fromOklab(0.34 + 0.57 * along, chroma * std::cos(hue), chroma * std::sin(hue));
    });
    return lookUp(table, position);
}

QColor textColourOn(QRgb ground) {
    constexpr int middle = 135;
    return qGray(ground) > middle ? QColor(0x12, 0x14, 0x19) : QColor(Qt::white);
}

QRgb Colouring::ofValue(double value) const {
    if (range.low < 0 && range.high > 0) {
        return divergingColour(value / (value < 0 ? -range.low : range.high));
    }
    return sequentialColour((value - range.low) / (range.high - range.low));
}

QRgb Colouring::ofCell(const Heatmap::Cell& cell) const {
    if (showsZeros) {
        return sequentialColour(cell.zeros);
    }
    if (!std::isfinite(cell.peak)) {
        return std::isnan(cell.peak) ? qRgb(0x2E, 0xE6, 0x6B) : qRgb(0xFF, 0x2E, 0xE0);
    }
    return darkened(ofValue(cell.peak), cell);
}

QImage paintHeatmap(const Heatmap& map, const Colouring& colouring) {
    QImage image(static_cast<int>(map.width), static_cast<int>(map.height), QImage::Format_RGB32);
    // The usual colouring has a path without branches or divisions, since a slider repaints every cell.
    const Interval range = colouring.range;
    const std::array<float, 2> scales{static_cast<float>(steps / 2.0 / range.high),
                                      static_cast<float>(steps / 2.0 / -range.low)};
    const bool isUsual = !colouring.showsZeros &&
                         std::ranges::all_of(scales, [](float scale) { return std::isnormal(scale) && scale > 0; });
    const ColourTable& table = divergingTable();
    const auto colourOf = [&](const Heatmap::Cell& cell) {
        if (!isUsual || !std::isfinite(cell.peak)) {
            return colouring.ofCell(cell);
        }
        constexpr float middle = steps / 2.0F + 0.5F;
        const float position =
            std::min(std::max(cell.peak * scales[std::signbit(cell.peak) ? 1 : 0] + middle, 0.0F), float{steps});
        return darkened(table[static_cast<size_t>(static_cast<int>(position))], cell);
    };
    for (int y = 0; y < image.height(); ++y) {
        const Heatmap::Cell* cells = map.cells.data() + y * map.width;
        std::transform(cells, cells + map.width, reinterpret_cast<QRgb*>(image.scanLine(y)), colourOf);
    }
    return image;
}

} // namespace ws
