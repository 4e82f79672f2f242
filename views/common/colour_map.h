#pragma once

#include "analysis/heatmap.h"

#include <QImage>

namespace ws {

/// Blue at -1, through light grey, to red at 1, in even perceptual steps.
QRgb divergingColour(double position);

/// One pixel a cell. Zeros darken their cell; NaN is green and infinity yellow.
QImage paintHeatmap(const Heatmap& map, double limit);

} // namespace ws
