#include "study/report/chart.h"

#include <cmath>

namespace ws {
namespace {

class ChartAxis {
public:
    ChartAxis(const std::vector<double>& values, bool mayBeLogarithmic, bool isWhole) : isWhole_(isWhole) {
        const double least = values.empty() ? 0 : std::ranges::min(values);
        const double most = values.empty() ? 1 : std::ranges::max(values);
        isLogarithmic_ = mayBeLogarithmic && least > 0 && most / least > 30;
        const double room = std::max({scaled(most) - scaled(least), std::abs(scaled(most)) / 100, 1e-9}) * 0.08;
        low_ = scaled(least) - room;
        high_ = scaled(most) + room;
    }

    /// From 0 to 1.
    double positionOf(double value) const { return (scaled(value) - low_) / (high_ - low_); }

    /// At 1, 2 or 5 times a power of ten.
    std::vector<double> ticks() const {
        const double least = std::max((high_ - low_) / 7, isWhole_ || isLogarithmic_ ? 1.0 : 0.0);
        const double power = std::pow(10, std::floor(std::log10(least)));
        const double step = power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
        std::vector<double> ticks;
        for (int count = 0; count < 10; ++count) {
            if (const double tick = (std::ceil(low_ / step) + count) * step; tick <= high_) {
                ticks.push_back(isLogarithmic_ ? std::pow(10, tick) : tick);
            }
        }
        return ticks;
    }

private:
    double scaled(double value) const { return isLogarithmic_ ? std::log10(value) : value; }

    bool isWhole_;
    bool isLogarithmic_;
    double low_;
    double high_;
};

bool isDrawable(const ChartSeries::Point& point) {
    return std::isfinite(point.x) && std::isfinite(point.y);
}

/// Beside its point, and past any label that is there already.
TextMark labelAt(double x, double y, const std::string& text, std::vector<Box>& taken) {
    Box box{x + 7, y - 5, textWidth(text, 11) + 5, 11};
    const auto overlaps = [&](const Box& other) {
        return std::abs(other.y - box.y) < box.height && other.x < box.x + box.width && box.x < other.x + other.width;
    };
    for (auto other = std::ranges::find_if(taken, overlaps); other != taken.end();
         other = std::ranges::find_if(taken, overlaps)) {
        box.x = other->x + other->width;
    }
    taken.push_back(box);
    return {box.x, box.y, text, DrawingColours().text};
}

ChartAxis axisOf(const Chart& chart, bool isVertical) {
    std::vector<double> values;
    for (const ChartSeries& series : chart.series) {
        for (const ChartSeries::Point& point : series.points) {
            if (isDrawable(point)) {
                values.push_back(isVertical ? point.y : point.x);
            }
        }
    }
    return {values, isVertical, !isVertical && chart.hasWholeX};
}

} // namespace

VectorDrawing drawChart(const Chart& chart, double width) {
    using enum TextMark::Anchor;
    constexpr double legendWidth = 250;
    constexpr double legendLine = 15;
    const DrawingColours colours;
    const Box area{70, 28, width - 70 - legendWidth,
                   std::max(240.0, legendLine * static_cast<double>(chart.series.size()))};
    const double bottom = area.y + area.height;
    const double right = area.x + area.width;
    const ChartAxis across = axisOf(chart, false);
    const ChartAxis up = axisOf(chart, true);
    const auto xOf = [&](double value) { return area.x + area.width * across.positionOf(value); };
    const auto yOf = [&](double value) { return bottom - area.height * up.positionOf(value); };
    VectorDrawing drawing{width, bottom + 42, colours.ground};
    auto& marks = drawing.marks;
    std::vector<Box> labels;
    marks.emplace_back(BoxMark{area, colours.ground, colours.line});
    marks.emplace_back(TextMark{area.x, 18, chart.yTitle, colours.muted});
    marks.emplace_back(TextMark{area.x + area.width / 2, bottom + 34, chart.xTitle, colours.muted, 11, false, Middle});
    for (const double tick : up.ticks()) {
        marks.emplace_back(
            LineMark{{{area.x, yOf(tick)}, {right, yOf(tick)}}, blend(colours.ground, colours.line, 0.5)});
        marks.emplace_back(
            TextMark{area.x - 6, yOf(tick) + 4, fmt::format("{:.6g}", tick), colours.muted, 11, false, End});
    }
    for (const double tick : across.ticks()) {
        marks.emplace_back(
            TextMark{xOf(tick), bottom + 16, fmt::format("{:.6g}", tick), colours.muted, 11, false, Middle});
    }
    for (double legend = area.y; const ChartSeries& series : chart.series) {
        const Rgb colour = colours.series[series.colour % colours.series.size()];
        LineMark line{{}, colour};
        for (const ChartSeries::Point& point : series.points) {
            if (!isDrawable(point)) {
                continue;
            }
            const auto [x, y] = line.points.emplace_back(std::array{xOf(point.x), yOf(point.y)});
            const double radius = point.label.empty() ? 1.5 : 4;
            marks.emplace_back(BoxMark{{x - radius, y - radius, 2 * radius, 2 * radius}, colour, colour, radius});
            if (!point.label.empty()) {
                marks.emplace_back(labelAt(x, y, elided(point.label, 24), labels));
            }
        }
        if (series.isJoined) {
            marks.emplace_back(std::move(line));
        }
        marks.emplace_back(BoxMark{{right + 20, legend + 1, 9, 9}, colour, colour, 2});
        marks.emplace_back(TextMark{right + 34, legend + 10, elided(series.name, 34), colours.muted});
        legend += legendLine;
    }
    return drawing;
}

} // namespace ws
