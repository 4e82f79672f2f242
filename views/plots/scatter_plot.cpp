#include "plots/scatter_plot.h"

#include "common/theme.h"

#include <qcustomplot.h>

#include <numbers>
#include <numeric>

namespace ws {
namespace {

constexpr double radius = 3.5;
// A point whose error is too small for the axis would compress the others, so an arrow at the bottom marks it.
constexpr double widestSpan = 50;
constexpr double margin = 1.25;

/// At 1, 2, 5, 10, 20 and so on.
QSharedPointer<QCPAxisTicker> roundTicks(double low, double high) {
    const auto ticker = QSharedPointer<QCPAxisTickerText>::create();
    for (int power = qFloor(std::log10(low)); power <= qCeil(std::log10(high)); ++power) {
        for (const double factor : {1, 2, 5}) {
            const double tick = factor * std::pow(10, power);
            ticker->addTick(tick, QString::number(tick));
        }
    }
    return ticker;
}

} // namespace

ScatterPlot::ScatterPlot(const char* name, const QString& accessibleName, const QString& hint)
    : Plot(name, accessibleName, hint) {
    setLogarithmic(true);
    plot_->xAxis->setScaleType(QCPAxis::stLogarithmic);
    addDrawing("overlay", [this](QPainter& painter) {
        painter.setRenderHint(QPainter::Antialiasing);
        drawGuides(painter);
        drawPoints(painter);
        if (!isCurve_) {
            drawLabels(painter);
        }
    });
}

void ScatterPlot::setLabels(const QString& x, const QString& y) {
    plot_->xAxis->setLabel(x);
    plot_->yAxis->setLabel(y);
}

void ScatterPlot::setCurve(bool isCurve) {
    isCurve_ = isCurve;
    plot_->xAxis->setScaleType(isCurve ? QCPAxis::stLinear : QCPAxis::stLogarithmic);
}

void ScatterPlot::setBaseline(double y, const QString& label, bool isLinear) {
    isLinear_ = isLinear;
    baseline_ = std::isfinite(y) && (y > 0 || isLinear) ? std::optional(y) : std::nullopt;
    baselineLabel_ = label;
}

void ScatterPlot::setPoints(std::vector<Point> points) {
    std::ranges::stable_sort(points, {}, &Point::x);
    if (!std::ranges::equal(points, points_, {}, &Point::label, &Point::label)) {
        pointed_.reset();
    }
    isZoomed_ = isZoomed_ && points.size() == points_.size();
    points_ = std::move(points);
    if (!isZoomed_) {
        fitAxes();
    }
    redraw();
}

void ScatterPlot::fitAxes() {
    isZoomed_ = false;
    lowestDrawn_ = 0;
    if (points_.empty()) {
        return;
    }
    fitSizeAxis();
    const double largest = std::ranges::max(points_, {}, &Point::y).y;
    if (baseline_) {
        const double low = std::min(std::ranges::min(points_, {}, &Point::y).y, *baseline_);
        const double high = std::max(largest, *baseline_);
        if (isLinear_) {
            const double spare = std::max(high - low, high / 1000 + 1e-6) * 0.12;
            setLogarithmic(false);
            plot_->yAxis->setRange(low - spare, high + spare);
            lowestDrawn_ = low - spare;
            return;
        }
        const double room = std::pow(std::max(high / low, 1.02), 0.12);
        plot_->yAxis->setRange(low / room, high * room);
        setLogarithmic(true);
        // Too wide for even steps, and too narrow for powers of ten.
        if (high / low > 4 && high / low < 100) {
            plot_->yAxis->setTicker(roundTicks(low, high));
        }
        lowestDrawn_ = 0;
        return;
    }
    const double high = largest > 0 ? largest : 1;
    double low = high / 2;
    for (const Point& point : points_) {
        low = point.y >= high / widestSpan ? std::min(low, point.y) : low;
    }
    // The arrows get a row of their own.
    lowestDrawn_ = std::ranges::min(points_, {}, &Point::y).y < low ? low / margin : low;
    plot_->yAxis->setRange(lowestDrawn_ / margin, high * margin);
    plot_->yAxis->setTicker(roundTicks(low, high));
    fitSizeAxis();
}

void ScatterPlot::fitSizeAxis() {
    const double left = points_.front().x;
    // A lossless type is far larger than the rest, so its arrow is drawn at the edge.
    const auto last =
        std::find_if(points_.rbegin(), points_.rend(), [&](const Point& point) { return point.y >= lowestDrawn_; });
    const double right = last != points_.rend() ? last->x : points_.back().x;
    if (isCurve_) {
        const double room = std::max(right - left, 1.0) * 0.07;
        plot_->xAxis->setRange(left - room, right + room);
    } else {
        const double room = std::pow(std::max(right / left, 1.5), 0.14);
        plot_->xAxis->setRange(left / room, right * room);
    }
}

void ScatterPlot::zoom(double factor, QPointF pixel) {
    const QPointF before(plot_->xAxis->pixelToCoord(pixel.x()), plot_->yAxis->pixelToCoord(pixel.y()));
    const QCPRange across = plot_->xAxis->range();
    const QCPRange down = plot_->yAxis->range();
    fitAxes();
    const double widest = plot_->xAxis->range().size();
    if (!points_.empty() && across.size() * factor < widest) {
        isZoomed_ = true;
        factor = across.size() * factor < widest / 100 ? 1 : factor;
        for (const auto& [axis, range, centre] :
             {std::tuple{plot_->xAxis, across, before.x()}, {plot_->yAxis, down, before.y()}}) {
            axis->setRange(range);
            axis->scaleRange(factor, centre);
        }
        setLogarithmic(plot_->yAxis->scaleType() == QCPAxis::stLogarithmic);
    }
    redraw();
}

QPointF ScatterPlot::exactPixelOf(size_t point) const {
    const QPointF pixel(plot_->xAxis->coordToPixel(points_[point].x),
                        plot_->yAxis->coordToPixel(std::max(points_[point].y, lowestDrawn_)));
    const bool isArrow = points_[point].y < lowestDrawn_ && !isZoomed_;
    return {isArrow ? std::min(pixel.x(), area().right() - 4 * radius) : pixel.x(), pixel.y()};
}

std::vector<QPointF> ScatterPlot::markPixels() const {
    constexpr double apart = 2 * radius + 2;
    // Steps of the golden angle fill a disc evenly.
    constexpr double turn = 2 * std::numbers::pi / (std::numbers::phi * std::numbers::phi);
    constexpr int mostTries = 200;
    std::vector<QPointF> marks;
    marks.reserve(points_.size());
    for (size_t index = 0; index < points_.size(); ++index) {
        const QPointF exact = exactPixelOf(index);
        const auto isTaken = [&](QPointF place) {
            return !QRectF(area()).adjusted(radius, radius, -radius, -radius).contains(place) ||
                   std::ranges::any_of(marks, [&](QPointF other) { return QLineF(place, other).length() < apart; });
        };
        const bool mayMove = !isCurve_ && !joinedSeries_ && QRectF(area()).contains(exact);
        QPointF place = exact;
        for (int step = 1; mayMove && step < mostTries && isTaken(place); ++step) {
            place = exact + 2.5 * std::sqrt(step) * QPointF(std::cos(step * turn), std::sin(step * turn));
        }
        marks.push_back(place);
    }
    return marks;
}

QPointF ScatterPlot::pixelOf(size_t point) const {
    return markPixels()[point];
}

void ScatterPlot::drawGuides(QPainter& painter) const {
    if (baseline_) {
        const double y = plot_->yAxis->coordToPixel(*baseline_);
        painter.setPen(QPen(theme::colours().edge, 1, Qt::DashLine));
        painter.drawLine(QLineF(area().left(), y, area().right(), y));
        painter.setFont(smallFont());
        painter.setPen(theme::colours().muted);
        // The label goes below the end of the curve with the highest error, where there are no points.
        painter.drawText(QRectF(area().left() + 6, y + 16 < area().bottom() ? y + 2 : y - 16, area().width() - 12, 14),
                         isCurve_ ? Qt::AlignRight : Qt::AlignLeft, baselineLabel_);
    }
    std::optional<size_t> last;
    for (size_t index = 0; index < points_.size(); ++index) {
        if (isCurve_ || points_[index].series == joinedSeries_) {
            painter.setPen(QPen(theme::series(points_[index].series), 1.6));
            painter.drawLine(exactPixelOf(last.value_or(index)), exactPixelOf(index));
            last = index;
        }
    }
}

void ScatterPlot::drawPoints(QPainter& painter) const {
    const std::vector<QPointF> marks = markPixels();
    painter.setPen(theme::colours().edge);
    for (size_t index = 0; index < points_.size(); ++index) {
        painter.drawLine(exactPixelOf(index), marks[index]);
    }
    for (size_t index = 0; index < points_.size(); ++index) {
        const Point& point = points_[index];
        painter.setPen(QPen(theme::series(point.series), 1.4));
        painter.setBrush(point.isHollow ? QBrush() : theme::series(point.series));
        if (const QPointF at = marks[index]; point.y * 1.001 < lowestDrawn_) {
            painter.drawPolygon(
                QPolygonF({at + QPointF(-radius, -radius), at + QPointF(radius, -radius), at + QPointF(0, radius)}));
        } else {
            const double own = point.series == joinedSeries_ ? radius / 2 : radius;
            painter.drawEllipse(at, own, own);
        }
        if (point.isChosen || index == pointed_) {
            painter.setPen(QPen(point.isChosen ? theme::colours().text : theme::colours().muted, 1.5));
            painter.setBrush(Qt::NoBrush);
            painter.drawEllipse(marks[index], 2 * radius, 2 * radius);
        }
    }
}

/// Each label takes the nearest free place around its mark, with a line to it if that is far. One without any shows
/// when it is pointed at.
void ScatterPlot::drawLabels(QPainter& painter) const {
    painter.setFont(smallFont());
    const std::vector<QPointF> marks = markPixels();
    std::vector<size_t> order(points_.size());
    std::iota(order.begin(), order.end(), 0);
    std::vector<QRectF> taken(points_.size());
    std::ranges::transform(marks, taken.begin(), [](QPointF mark) {
        return QRectF(mark - QPointF(radius, radius), QSizeF(2 * radius, 2 * radius));
    });
    std::erase_if(order, [&](size_t index) {
        return !QRectF(area()).contains(marks[index]) ||
               (points_[index].series == joinedSeries_ && !points_[index].isChosen);
    });
    std::ranges::stable_partition(order, [&](size_t index) { return points_[index].isChosen; });
    const auto isFree = [&](const QRectF& box) {
        return QRectF(area()).contains(box) && std::ranges::none_of(taken, [&](const QRectF& other) {
                   return other.intersects(box.adjusted(-2, -1, 2, 1));
               });
    };
    const auto labelOf = [&](const Point& point) {
        const bool isBeyond = point.x > plot_->xAxis->range().upper;
        return isBeyond ? QString("%1 (at %2)").arg(point.label).arg(point.x, 0, 'g', 4) : point.label;
    };
    constexpr double nearest = 10;
    for (const double distance : {7.0, nearest, 22.0, 36.0, 52.0}) {
        std::erase_if(order, [&](size_t index) {
            const Point& point = points_[index];
            const QString label = labelOf(point);
            const QSizeF size(painter.fontMetrics().horizontalAdvance(label), 10);
            const double reach = point.isChosen ? distance + radius : distance;
            for (const QPointF way : {QPointF(1, 0),
                                      {-1, 0},
                                      {0.8, -0.6},
                                      {-0.8, 0.6},
                                      {0.4, -0.9},
                                      {-0.4, 0.9},
                                      {0.8, 0.6},
                                      {-0.8, -0.6}}) {
                const QPointF anchor = marks[index] + reach * way;
                const QRectF box(anchor - QPointF(way.x() < 0 ? size.width() : 0, size.height() / 2), size);
                if (!isFree(box)) {
                    continue;
                }
                taken.push_back(box);
                if (distance > nearest) {
                    painter.setPen(QPen(theme::colours().edge, 0.7));
                    painter.drawLine(marks[index] + radius * way, anchor - 2 * way);
                }
                painter.setPen(point.isChosen || index == pointed_ ? theme::colours().text : theme::colours().muted);
                painter.drawText(box.bottomLeft() - QPointF(0, 1), label);
                return true;
            }
            return false;
        });
    }
    if (pointed_) {
        painter.setPen(theme::colours().text);
        painter.drawText(area().adjusted(0, 2, -4, 0), Qt::AlignTop | Qt::AlignRight, points_[*pointed_].label);
    }
}

std::optional<size_t> ScatterPlot::pointNear(QPointF pixel) const {
    const std::vector<QPointF> marks = markPixels();
    double nearest = 20;
    std::optional<size_t> found;
    for (size_t index = 0; index < points_.size(); ++index) {
        if (const double distance = QLineF(pixel, marks[index]).length(); distance < nearest) {
            nearest = distance;
            found = index;
        }
    }
    return found;
}

void ScatterPlot::pointAt(std::optional<size_t> point) {
    pointed_ = point;
    setCursor(point ? Qt::PointingHandCursor : Qt::ArrowCursor);
    announce(point ? points_[*point].description : QString());
    redrawOverlay();
}

void ScatterPlot::mouseMoveEvent(QMouseEvent* event) {
    pointAt(pointNear(event->position()));
}

void ScatterPlot::mousePressEvent(QMouseEvent* event) {
    if (const std::optional<size_t> point = pointNear(event->position()); point && event->button() == Qt::LeftButton) {
        Q_EMIT pointChosen(QString(points_[*point].label));
    }
}

void ScatterPlot::mouseDoubleClickEvent(QMouseEvent* /*event*/) {
    fitAxes();
    redraw();
}

void ScatterPlot::wheelEvent(QWheelEvent* event) {
    zoom(std::pow(0.8, event->angleDelta().y() / 120.0), event->position());
}

void ScatterPlot::leaveEvent(QEvent* /*event*/) {
    pointed_.reset();
    redrawOverlay();
}

void ScatterPlot::keyPressEvent(QKeyEvent* event) {
    const int key = event->key();
    if (pointed_ && (key == Qt::Key_Return || key == Qt::Key_Enter)) {
        Q_EMIT pointChosen(QString(points_[*pointed_].label));
    } else if (!points_.empty() && (key == Qt::Key_Left || key == Qt::Key_Right)) {
        pointAt(pointed_ ? (*pointed_ + (key == Qt::Key_Right ? 1 : points_.size() - 1)) % points_.size() : 0);
    } else if (key == Qt::Key_Plus || key == Qt::Key_Equal || key == Qt::Key_Minus) {
        zoom(key == Qt::Key_Minus ? 1.25 : 0.8, pointed_ ? exactPixelOf(*pointed_) : QRectF(area()).center());
    } else if (key == Qt::Key_Home) {
        fitAxes();
        redraw();
    } else {
        event->ignore();
    }
}

} // namespace ws
