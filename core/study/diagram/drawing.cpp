#include "study/diagram/drawing.h"

#include <cmath>

namespace ws {
namespace {

bool startsCharacter(char byte) {
    return (static_cast<unsigned char>(byte) & 0xC0) != 0x80;
}

std::string elementOf(const BoxMark& mark) {
    return fmt::format(
        R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" rx="{}" fill="#{:06x}" stroke="#{:06x}">{}</rect>)",
        mark.box.x, mark.box.y, mark.box.width, mark.box.height, mark.radius, mark.fill, mark.border,
        mark.tooltip.empty() ? "" : "<title>" + escapedMarkup(mark.tooltip) + "</title>");
}

std::string elementOf(const TextMark& mark) {
    constexpr std::array anchors{"", R"( text-anchor="middle")", R"( text-anchor="end")"};
    return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" font-size="{}" fill="#{:06x}"{}{}>{}</text>)", mark.x,
                       mark.baseline, mark.size, mark.colour, mark.isBold ? R"( font-weight="600")" : "",
                       anchors[static_cast<size_t>(mark.anchor)], escapedMarkup(mark.text));
}

std::string elementOf(const LineMark& mark) {
    std::string points;
    for (const auto& [x, y] : mark.points) {
        points += fmt::format("{:.1f},{:.1f} ", x, y);
    }
    return fmt::format(R"(<polyline points="{}" fill="none" stroke="#{:06x}" stroke-width="1.2"/>)", points,
                       mark.colour);
}

/// One path for each colour, since a grid may have 15,000 cells.
std::string elementOf(const GridMark& mark) {
    std::map<Rgb, std::string> paths;
    for (size_t cell = 0; cell < mark.cells.size(); ++cell) {
        const Box box = mark.boxOf(cell);
        paths[mark.cells[cell]] +=
            fmt::format("M{0:.1f} {1:.1f}h{2:.3g}v{3:.3g}h-{2:.3g}z", box.x, box.y, box.width, box.height);
    }
    std::string elements;
    for (const auto& [colour, path] : paths) {
        elements += fmt::format(R"(<path fill="#{:06x}" d="{}"/>)", colour, path);
    }
    return elements;
}

} // namespace

Rgb blend(Rgb from, Rgb to, double share) {
    share = share > 0 ? std::min(share, 1.0) : 0;
    Rgb mixed = 0;
    for (const int shift : {0, 8, 16}) {
        mixed |= static_cast<Rgb>(std::lround(std::lerp(from >> shift & 0xFF, to >> shift & 0xFF, share))) << shift;
    }
    return mixed;
}

Box GridMark::boxOf(size_t cell, bool withGap) const {
    const double width = box.width / static_cast<double>(columns);
    const double height = box.height / static_cast<double>(rows());
    const size_t row = cell / columns;
    const auto inner = [&](double side) { return withGap ? side : side - std::min(side / 4, 1.0); };
    return {box.x + width * static_cast<double>(cell % columns), box.y + height * static_cast<double>(row),
            inner(width), inner(height)};
}

double textWidth(std::string_view text, int size) {
    double ems = 0;
    for (const char byte : text) {
        const auto isIn = [&](std::string_view letters) { return contains(letters, {&byte, 1}); };
        ems += !startsCharacter(byte)                     ? 0
               : static_cast<unsigned char>(byte) >= 0xE3 ? 1.05
               : isIn(" .,:;'|!iljtfr()")                 ? 0.37
               : isIn("mwMW%@")                           ? 0.95
               : byte >= 'A' && byte <= 'Z'               ? 0.72
                                                          : 0.62;
    }
    return ems * size;
}

std::string elided(std::string_view text, size_t characters) {
    std::string whole = printable(text);
    std::vector<size_t> starts;
    for (size_t at = 0; at < whole.size(); ++at) {
        if (startsCharacter(whole[at])) {
            starts.push_back(at);
        }
    }
    if (starts.size() <= characters) {
        return whole;
    }
    return whole.substr(0, starts[(characters - 1) / 2]) + "…" + whole.substr(starts[starts.size() - characters / 2]);
}

std::string escapedMarkup(std::string_view text) {
    const std::string shown = printable(text);
    std::string escaped;
    for (std::string_view rest = shown; !rest.empty();) {
        // XML forbids U+FFFE and U+FFFF, even as references.
        const bool isForbidden = rest.starts_with("\xEF\xBF\xBE") || rest.starts_with("\xEF\xBF\xBF");
        escaped += isForbidden                             ? "\xEF\xBF\xBD"
                   : contains("&<>\"'", rest.substr(0, 1)) ? fmt::format("&#{};", static_cast<int>(rest.front()))
                                                           : std::string(1, rest.front());
        rest.remove_prefix(isForbidden ? 3 : 1);
    }
    return escaped;
}

std::string svgOf(const VectorDrawing& drawing, std::string_view title) {
    std::string svg = fmt::format(
        R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0:.0f}" height="{1:.0f}" viewBox="0 0 {0:.0f} {1:.0f}" role="img" )"
        R"(aria-label="{2}" font-family="Inter, Helvetica, Arial, sans-serif"><rect width="100%" height="100%" fill="#{3:06x}"/>)",
        drawing.width, drawing.height, escapedMarkup(title), drawing.ground);
    for (const auto& mark : drawing.marks) {
        svg += "\n" + std::visit([](const auto& each) { return elementOf(each); }, mark);
    }
    return svg + "\n</svg>\n";
}

} // namespace ws
