#include "common/colour_map.h"

#include <array>
#include <cmath>

namespace ws {
namespace {

constexpr size_t steps = 512;
using Table = std::array<QRgb, steps + 1>;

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

Table tabulate(QRgb (*colourAt)(double)) {
    Table colours{};
    for (size_t index = 0; index <= steps; ++index) {
        colours[index] = colourAt(static_cast<double>(index) / steps);
    }
    return colours;
}

QRgb lookUp(const Table& table, double position) {
    const double inside = position > 0 ? std::min(position, 1.0) : 0;
    return table[(static_cast<size_t>(inside * 2 * steps) + 1) / 2];
}

} // namespace

QRgb divergingColour(double position) {
    static const Table table = tabulate([](double along) {
        const double amount = std::abs(2 * along - 1);
        const double lightness = 0.93 - 0.39 * amount;
        return along < 0.5 ? fromOklab(lightness, -0.035 * amount, -0.185 * amount)
                           : fromOklab(lightness, 0.165 * amount, 0.095 * amount);
    });
    return lookUp(table, (position + 1) / 2);
}

QRgb sequentialColour(double position) {
    static const Table table = tabulate([](double along) {
        const double hue = 5.2 - 3.4 * along;
        const double chroma = 0.095 + 0.06 * along * along;
        return fromOklab(0.34 + 0.57 * along, chroma * std::cos(hue), chroma * std::sin(hue));
    });
    return lookUp(table, position);
}

QColor inkOn(QRgb ground) {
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
    const QRgb colour = ofValue(cell.peak);
    constexpr QRgb zero = qRgb(0x20, 0x24, 0x2D);
    const float share = cell.peak == 0 ? 1 : 0.6F * cell.zeros;
    const auto mix = [&](int from, int to) { return from + static_cast<int>(static_cast<float>(to - from) * share); };
    return qRgb(mix(qRed(colour), qRed(zero)), mix(qGreen(colour), qGreen(zero)), mix(qBlue(colour), qBlue(zero)));
}

QImage paintHeatmap(const Heatmap& map, const Colouring& colouring) {
    QImage image(static_cast<int>(map.width), static_cast<int>(map.height), QImage::Format_RGB32);
    for (int y = 0; y < image.height(); ++y) {
        const Heatmap::Cell* cells = map.cells.data() + y * map.width;
        std::transform(cells, cells + map.width, reinterpret_cast<QRgb*>(image.scanLine(y)),
                       [&](const Heatmap::Cell& cell) { return colouring.ofCell(cell); });
    }
    return image;
}

} // namespace ws
