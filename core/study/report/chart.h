#pragma once

// Plots for the report, which the command line writes without Qt.

#include "study/diagram/drawing.h"

namespace ws {

struct ChartSeries {
    struct Point {
        double x;
        double y;
        std::string label{};
    };

    std::string name;
    size_t colour;
    bool isJoined;
    std::vector<Point> points{}; ///< Those that are not finite are left out
};

struct Chart {
    std::string xTitle;
    std::string yTitle;
    std::vector<ChartSeries> series{};
    bool hasWholeX = false;
};

/// The vertical axis is logarithmic where the values are positive and far apart.
VectorDrawing drawChart(const Chart& chart, double width);

} // namespace ws
