#pragma once

// A picture as a list of marks, which the window paints and a file holds as SVG. Units are pixels.

#include "analysis/pictures/treemap.h"

#include <variant>

namespace ws {

using Rgb = uint32_t; ///< 0xRRGGBB

/// From `from` at 0 to `to` at 1.
Rgb blend(Rgb from, Rgb to, double share);

/// The defaults are for paper.
struct DrawingColours {
    Rgb ground = 0xFFFFFF;
    Rgb line = 0xDDE0E7;
    Rgb muted = 0x5A6375;
    Rgb text = 0x191D26;
    std::array<Rgb, 10> series{0x3F7FE4, 0xE8862A, 0x23A06B, 0xD9485C, 0x8A66DE,
                               0xB59E14, 0x189FB5, 0xCC56A8, 0x6E9B2C, 0x9A7153};
};

struct BoxMark {
    Box box;
    Rgb fill;
    Rgb border;
    double radius = 0;
    std::string tooltip{};
};

struct TextMark {
    enum class Anchor : uint8_t { Start, Middle, End };

    double x;
    double baseline;
    std::string text; ///< Printable
    Rgb colour;
    int size = 11;
    bool isBold = false;
    Anchor anchor = Anchor::Start;
};

struct LineMark {
    std::vector<std::array<double, 2>> points;
    Rgb colour;
};

/// Equal cells, row by row. The last row may be short.
struct GridMark {
    Box box;
    size_t columns;
    std::vector<Rgb> cells;

    size_t rows() const { return (cells.size() + columns - 1) / columns; }
    /// With the gap to its neighbours, or without.
    Box boxOf(size_t cell, bool withGap = false) const;
};

struct VectorDrawing {
    double width = 0;
    double height = 0;
    Rgb ground = 0;
    std::vector<std::variant<BoxMark, TextMark, LineMark, GridMark>> marks{};
};

/// The core knows no fonts, so this is an estimate that errs on the wide side.
double textWidth(std::string_view text, int size);
/// Printable, and without its middle if it has more characters than these.
std::string elided(std::string_view text, size_t characters);

/// Any bytes as text for an element or an attribute, of HTML or XML.
std::string escapedMarkup(std::string_view text);
/// One element, which is a whole SVG file too.
std::string svgOf(const VectorDrawing& drawing, std::string_view title);

} // namespace ws
