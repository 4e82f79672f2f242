#include "structure/drawing_painter.h"

#include "base/error.h"
#include "common/theme.h"

#include <QBuffer>

namespace ws {
namespace {

class MarkPainter {
public:
    MarkPainter(QPainter& painter, const QRectF& visible)
        : painter_(painter), visible_(visible), scale_(painter.deviceTransform().m11()), font_(painter.font()) {}

    void operator()(const BoxMark& mark) {
        if (visible_.intersects(rectOf(mark.box))) {
            painter_.setPen(QColor(mark.border));
            painter_.setBrush(QColor(mark.fill));
            painter_.drawRoundedRect(rectOf(mark.box), mark.radius, mark.radius);
        }
    }

    void operator()(const TextMark& mark) {
        constexpr double smallestLegible = 4;
        if (mark.baseline < visible_.top() - mark.size || mark.baseline > visible_.bottom() + mark.size ||
            mark.size * scale_ < smallestLegible) {
            return;
        }
        font_.setPixelSize(mark.size);
        font_.setWeight(mark.isBold ? QFont::DemiBold : QFont::Normal);
        painter_.setFont(font_);
        painter_.setPen(QColor(mark.colour));
        const QString text = QString::fromStdString(mark.text);
        const double shift = mark.anchor == TextMark::Anchor::Start ? 0 : QFontMetricsF(font_).horizontalAdvance(text);
        painter_.drawText(
            QPointF(mark.x - (mark.anchor == TextMark::Anchor::Middle ? shift / 2 : shift), mark.baseline), text);
    }

    void operator()(const LineMark& mark) {
        QPolygonF line;
        for (const auto& [x, y] : mark.points) {
            line.append({x, y});
        }
        if (visible_.intersects(line.boundingRect().adjusted(-1, -1, 1, 1))) {
            painter_.setPen(QPen(QColor(mark.colour), 1.2));
            painter_.drawPolyline(line);
        }
    }

    void operator()(const GridMark& mark) {
        if (!visible_.intersects(rectOf(mark.box))) {
            return;
        }
        // Gaps of less than a pixel would show as uneven stripes.
        const Box first = mark.boxOf(0, true);
        const bool hasGaps = std::min(first.width, first.height) * scale_ >= 3;
        painter_.setRenderHint(QPainter::Antialiasing, false);
        if (!hasGaps) {
            QImage image(static_cast<int>(mark.columns), static_cast<int>(mark.rows()),
                         QImage::Format_ARGB32_Premultiplied);
            image.fill(Qt::transparent);
            std::ranges::transform(mark.cells, reinterpret_cast<QRgb*>(image.bits()),
                                   [](Rgb cell) { return cell | ~RGB_MASK; });
            painter_.drawImage(rectOf(mark.box), image);
        }
        for (size_t cell = 0; hasGaps && cell < mark.cells.size(); ++cell) {
            if (const QRectF box = rectOf(mark.boxOf(cell)); visible_.intersects(box)) {
                painter_.fillRect(box, QColor(mark.cells[cell]));
            }
        }
        painter_.setRenderHint(QPainter::Antialiasing);
    }

private:
    QPainter& painter_;
    QRectF visible_;
    double scale_;
    QFont font_;
};

} // namespace

DrawingColours themeColours() {
    const auto rgbOf = [](const QColor& colour) { return colour.rgb() & RGB_MASK; };
    const theme::Colours& now = theme::colours();
    DrawingColours colours{rgbOf(now.window), rgbOf(now.line), rgbOf(now.muted), rgbOf(now.text)};
    for (size_t index = 0; index < colours.series.size(); ++index) {
        colours.series[index] = rgbOf(theme::series(index));
    }
    return colours;
}

QRectF rectOf(const Box& box) {
    return {box.x, box.y, box.width, box.height};
}

void paintDrawing(QPainter& painter, const VectorDrawing& drawing, const QRectF& visible) {
    painter.setRenderHint(QPainter::Antialiasing);
    MarkPainter paint(painter, visible);
    for (const auto& mark : drawing.marks) {
        std::visit(paint, mark);
    }
}

std::string pngOf(const VectorDrawing& drawing) {
    constexpr double longestSide = 32000; // Qt paints no further.
    constexpr double mostPixels = 64e6;
    const double scale = std::min({2.0, longestSide / std::max(drawing.width, drawing.height),
                                   std::sqrt(mostPixels / drawing.width / drawing.height)});
    QImage image(qCeil(drawing.width * scale), qCeil(drawing.height * scale), QImage::Format_RGB32);
    image.fill(QColor(drawing.ground));
    QPainter painter(&image);
    painter.scale(scale, scale);
    paintDrawing(painter, drawing, {0, 0, drawing.width, drawing.height});
    painter.end();
    QBuffer file;
    if (!image.save(&file, "PNG")) {
        fail("The picture could not be made; save it as SVG.");
    }
    return file.data().toStdString();
}

} // namespace ws
