#pragma once

#include "analysis/pictures/heatmap.h"
#include "analysis/pictures/histogram.h"

#include <QImage>

namespace ws {

/// Blue at -1, through light grey, to red at 1, in even perceptual steps.
QRgb divergingColour(double position);
/// Dark violet at 0, through teal, to yellow at 1.
QRgb sequentialColour(double position);
/// Black or white, whichever is more legible on this background.
QColor textColourOn(QRgb ground);

struct Colouring {
    Interval range{-1, 1};
    bool showsZeros = false; ///< The share of a cell that is zero, in place of its peak

    /// Diverging where the range spans zero, and else sequential.
    QRgb ofValue(double value) const;
    /// Zeros darken their cell, but never hide its peak. NaN is green and infinity magenta.
    QRgb ofCell(const Heatmap::Cell& cell) const;
    bool operator==(const Colouring&) const = default;
};

/// One pixel a cell.
QImage paintHeatmap(const Heatmap& map, const Colouring& colouring);

} // namespace ws
