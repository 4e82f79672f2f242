#include "plots/scatter_plot.h"

#include "common/theme.h"

#include <qcustomplot.h>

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
    points_ = std::move(points);
    fitAxes();
    redraw();
}

void ScatterPlot::fitAxes() {
    if (points_.empty()) {
        return;
    }
    const double left = points_.front().x;
    const double right = points_.back().x;
    if (isCurve_) {
        const double room = std::max(right - left, 1.0) * 0.07;
        plot_->xAxis->setRange(left - room, right + room);
    } else {
        const double room = std::pow(std::max(right / left, 2.0), 0.12);
        plot_->xAxis->setRange(left / room, right * room);
    }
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
    const double low = std::clamp(std::ranges::min(points_, {}, &Point::y).y, high / widestSpan, high / 2);
    plot_->yAxis->setRange(low / margin, high * margin);
    lowestDrawn_ = low;
}

QPointF ScatterPlot::pixelOf(size_t point) const {
    return {plot_->xAxis->coordToPixel(points_[point].x),
            plot_->yAxis->coordToPixel(std::max(points_[point].y, lowestDrawn_))};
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
            painter.drawLine(pixelOf(last.value_or(index)), pixelOf(index));
            last = index;
        }
    }
}

void ScatterPlot::drawPoints(QPainter& painter) const {
    for (size_t index = 0; index < points_.size(); ++index) {
        const Point& point = points_[index];
        painter.setPen(QPen(theme::series(point.series), 1.4));
        painter.setBrush(point.isHollow ? QBrush() : theme::series(point.series));
        if (const QPointF at = pixelOf(index); point.y * 1.001 < lowestDrawn_) {
            painter.drawPolygon(
                QPolygonF({at + QPointF(-radius, -radius), at + QPointF(radius, -radius), at + QPointF(0, radius)}));
        } else {
            const double own = point.series == joinedSeries_ ? radius / 2 : radius;
            painter.drawEllipse(at, own, own);
        }
        if (point.isChosen || index == pointed_) {
            painter.setPen(QPen(point.isChosen ? theme::colours().text : theme::colours().muted, 1.5));
            painter.setBrush(Qt::NoBrush);
            painter.drawEllipse(pixelOf(index), 2 * radius, 2 * radius);
        }
    }
}

/// Each label takes the first free place around its point. One without any shows when it is pointed at.
void ScatterPlot::drawLabels(QPainter& painter) const {
    painter.setFont(smallFont());
    std::vector<size_t> order(points_.size());
    std::iota(order.begin(), order.end(), 0);
    std::vector<QRectF> taken(points_.size());
    std::ranges::transform(order, taken.begin(), [&](size_t index) {
        return QRectF(pixelOf(index) - QPointF(radius, radius), QSizeF(2 * radius, 2 * radius));
    });
    std::ranges::stable_partition(order, [&](size_t index) { return points_[index].isChosen; });
    const auto isFree = [&](const QRectF& box) {
        return QRectF(area()).contains(box) &&
               std::ranges::none_of(taken, [&](const QRectF& other) { return other.intersects(box); });
    };
    for (const size_t index : order) {
        const Point& point = points_[index];
        const QSizeF size(painter.fontMetrics().horizontalAdvance(point.label), 10);
        const double gap = point.isChosen ? 10 : 7;
        const double left = -gap - size.width();
        std::vector<QRectF> places;
        for (const QPointF offset : {QPointF(gap, -5), {left, -5}, {gap - 2, -14}, {left + 2, 4}, {gap - 2, 4}}) {
            places.emplace_back(pixelOf(index) + offset, size);
        }
        const auto free = std::ranges::find_if(places, isFree);
        if ((free == places.end() || point.series == joinedSeries_) && !point.isChosen) {
            continue;
        }
        const QRectF box = free != places.end() ? *free : places.front();
        taken.push_back(box);
        painter.setPen(point.isChosen || index == pointed_ ? theme::colours().text : theme::colours().muted);
        painter.drawText(box.bottomLeft() - QPointF(0, 1), point.label);
    }
    if (pointed_) {
        painter.setPen(theme::colours().text);
        painter.drawText(area().adjusted(0, 2, -4, 0), Qt::AlignTop | Qt::AlignRight, points_[*pointed_].label);
    }
}

std::optional<size_t> ScatterPlot::pointNear(QPointF pixel) const {
    double nearest = 20;
    std::optional<size_t> found;
    for (size_t index = 0; index < points_.size(); ++index) {
        if (const double distance = QLineF(pixel, pixelOf(index)).length(); distance < nearest) {
            nearest = distance;
            found = index;
        }
    }
    // Repeated clicks cycle through points that overlap.
    const auto coincides = [&](size_t index) {
        return found && QLineF(pixelOf(*found), pixelOf(index)).length() < 1.5;
    };
    const auto chosen = static_cast<size_t>(std::ranges::find_if(points_, &Point::isChosen) - points_.begin());
    for (size_t turn = 1; chosen < points_.size() && coincides(chosen) && turn < points_.size(); ++turn) {
        if (const size_t index = (chosen + turn) % points_.size(); coincides(index)) {
            return index;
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
    } else {
        event->ignore();
    }
}

} // namespace ws
