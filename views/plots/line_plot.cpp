#include "plots/line_plot.h"

#include "common/theme.h"

#include <qcustomplot.h>

#include <numeric>

namespace ws {
namespace {

constexpr size_t fewPoints = 48;

QPen penOf(const LinePlot::Series& series, size_t number) {
    if (series.isBackdrop) {
        return {theme::colours().muted, 1};
    }
    // Wide antialiased lines are very slow over many points.
    return {theme::series(number), series.y.size() > 4 * fewPoints ? 1 : 1.6,
            number / theme::seriesCount % 2 == 0 ? Qt::SolidLine : Qt::DashLine};
}

} // namespace

LinePlot::LinePlot(const char* name, const QString& accessibleName, const QString& hint)
    : Plot(name, accessibleName, hint) {
    const auto wholeNumbers = QSharedPointer<QCPAxisTickerFixed>::create();
    wholeNumbers->setTickStep(1);
    wholeNumbers->setScaleStrategy(QCPAxisTickerFixed::ssMultiples);
    plot_->xAxis->setTicker(wholeNumbers);
    plot_->xAxis->setNumberPrecision(12);
    plot_->setAutoAddPlottableToLegend(false);
    setLogarithmic(false);
    placeLegendBeside();
    addDrawing("overlay", [this](QPainter& painter) { drawOverlay(painter); });
}

void LinePlot::setLabels(const QString& x, const QString& y) {
    plot_->xAxis->setLabel(x);
    plot_->yAxis->setLabel(y);
    redraw();
}

void LinePlot::setSeries(std::vector<Series> series) {
    series_ = std::move(series);
    pointed_.reset();
    for (Series& each : series_) {
        if (each.x.empty()) {
            each.x.resize(each.y.size());
            std::iota(each.x.begin(), each.x.end(), 0);
        }
    }
    rebuild();
}

void LinePlot::setLogScale(bool logarithmic) {
    logarithmic_ = logarithmic;
    setLogarithmic(logarithmic);
    rebuild();
}

void LinePlot::setMark(double x, const QString& label) {
    markAt_ = x;
    mark_ = label;
    redraw();
}

void LinePlot::applyTheme() {
    Plot::applyTheme();
    rebuild();
}

void LinePlot::rebuild() {
    plot_->legend->clearItems();
    plot_->clearGraphs();
    size_t coloured = 0;
    for (const Series& series : series_) {
        QVector<QCPGraphData> points;
        points.reserve(std::ssize(series.y));
        for (size_t index = 0; index < series.y.size(); ++index) {
            const double y = series.y[index];
            points.append({series.x[index], std::isfinite(y) && (y > 0 || !logarithmic_) ? y : qQNaN()});
        }
        QCPGraph* graph = plot_->addGraph();
        graph->data()->set(points, true);
        graph->setName(fontMetrics().elidedText(series.name, Qt::ElideMiddle, 230));
        graph->setPen(penOf(series, series.isBackdrop ? 0 : coloured++));
        graph->setAntialiased(series.y.size() <= 20 * fewPoints);
        if (series.y.size() <= fewPoints) {
            graph->setScatterStyle(QCPScatterStyle(QCPScatterStyle::ssDisc, graph->pen().color(), 4));
        }
    }
    placeLegend();
    fitAxes();
    redraw();
}

void LinePlot::placeLegend() {
    constexpr int rowHeight = 15;
    plot_->legend->clearItems();
    const int rows = std::max(1, (height() - 12) / rowHeight);
    const int columns = (plot_->graphCount() + rows - 1) / rows;
    plot_->legend->setWrap(columns > 0 ? (plot_->graphCount() + columns - 1) / columns : 0);
    plot_->legend->setVisible(std::ranges::any_of(series_, [](const Series& each) { return !each.name.isEmpty(); }));
    for (int graph = 0; graph < plot_->graphCount() && plot_->legend->visible(); ++graph) {
        plot_->graph(graph)->addToLegend();
    }
}

void LinePlot::fitAxes() {
    double left = HUGE_VAL;
    double right = -HUGE_VAL;
    double low = HUGE_VAL;
    double high = -HUGE_VAL;
    for (int graph = 0; graph < plot_->graphCount(); ++graph) {
        for (const QCPGraphData& point : *plot_->graph(graph)->data()) {
            left = std::min(left, point.key);
            right = std::max(right, point.key);
            low = std::fmin(low, point.value);
            high = std::fmax(high, point.value);
        }
    }
    const double margin = std::max(0.3, (right - left) / 60);
    plot_->xAxis->setRange(left <= right ? QCPRange(left - margin, right + margin) : QCPRange(0, 1));
    if (low > high) {
        plot_->yAxis->setRange(logarithmic_ ? 0.1 : 0, 1);
    } else if (logarithmic_) {
        // From one power of ten to another, so that there are ticks to read.
        plot_->yAxis->setRange(std::pow(10, std::floor(std::log10(low * 0.99))),
                               std::pow(10, std::ceil(std::log10(high * 1.01))));
    } else {
        low = std::min(low, 0.0);
        high = low < 0 || high > 0 ? std::max(high, 0.0) : 1;
        plot_->yAxis->setRange(low - (high - low) / 40, high + (high - low) / 12);
    }
}

QPointF LinePlot::pixelOf(Point point) const {
    const QCPGraphData& drawn =
        *plot_->graph(static_cast<int>(point.series))->data()->at(static_cast<int>(point.index));
    return {plot_->xAxis->coordToPixel(drawn.key), plot_->yAxis->coordToPixel(drawn.value)};
}

std::optional<LinePlot::Point> LinePlot::pointNear(QPointF pixel) const {
    double nearest = 24;
    std::optional<Point> found;
    for (size_t series = 0; series < series_.size(); ++series) {
        const std::vector<double>& x = series_[series].x;
        const auto indexAt = [&](double at) {
            return static_cast<size_t>(std::ranges::lower_bound(x, plot_->xAxis->pixelToCoord(at)) - x.begin());
        };
        const size_t end = indexAt(pixel.x() + nearest);
        for (size_t index = indexAt(pixel.x() - nearest); index < end; ++index) {
            if (const double distance = QLineF(pixel, pixelOf({series, index})).length(); distance < nearest) {
                nearest = distance;
                found = {series, index};
            }
        }
    }
    return found;
}

void LinePlot::pointAt(std::optional<Point> point) {
    pointed_ = point;
    QString text;
    if (point) {
        const Series& series = series_[point->series];
        text = QString("%1 %2: %3")
                   .arg(plot_->xAxis->label(), QString::number(series.x[point->index], 'g', 12),
                        QString::number(series.y[point->index], 'g', 5));
        text.prepend(series.name.isEmpty() ? "" : series.name + "  ·  ");
    }
    announce(text);
    redrawOverlay();
}

void LinePlot::drawOverlay(QPainter& painter) const {
    painter.setRenderHint(QPainter::Antialiasing);
    if (!mark_.isEmpty()) {
        const double x = plot_->xAxis->coordToPixel(markAt_);
        painter.setPen(QPen(theme::colours().error, 1, Qt::DashLine));
        painter.drawLine(QLineF(x, area().top(), x, area().bottom()));
        painter.setFont(smallFont());
        const double offset = x > area().center().x() ? -6 - painter.fontMetrics().horizontalAdvance(mark_) : 6;
        painter.drawText(QPointF(x + offset, area().top() + 11), mark_);
    }
    if (pointed_ && std::isfinite(pixelOf(*pointed_).y())) {
        painter.setPen(QPen(theme::colours().text, 1.5));
        painter.drawEllipse(pixelOf(*pointed_), 5, 5);
    }
}

void LinePlot::mouseMoveEvent(QMouseEvent* event) {
    pointAt(pointNear(event->position()));
}

void LinePlot::mousePressEvent(QMouseEvent* event) {
    if (const std::optional<Point> point = pointNear(event->position()); point && event->button() == Qt::LeftButton) {
        Q_EMIT pointChosen(point->series, point->index);
    }
}

void LinePlot::leaveEvent(QEvent* /*event*/) {
    pointed_.reset();
    redrawOverlay();
}

void LinePlot::keyPressEvent(QKeyEvent* event) {
    const int key = event->key();
    if (pointed_ && (key == Qt::Key_Return || key == Qt::Key_Enter)) {
        Q_EMIT pointChosen(pointed_->series, pointed_->index);
        return;
    }
    if (series_.empty() || key < Qt::Key_Left || key > Qt::Key_Down) {
        event->ignore();
        return;
    }
    Point point{0, 0};
    if (pointed_) {
        const size_t turn = key == Qt::Key_Down ? 1 : key == Qt::Key_Up ? series_.size() - 1 : 0;
        point = {(pointed_->series + turn) % series_.size(), pointed_->index + (key == Qt::Key_Right ? 1 : 0)};
        point.index -= key == Qt::Key_Left && point.index > 0 ? 1 : 0;
    }
    if (const size_t count = series_[point.series].y.size(); count > 0) {
        pointAt(Point{point.series, std::min(point.index, count - 1)});
    }
}

void LinePlot::resizeEvent(QResizeEvent* event) {
    placeLegend();
    Plot::resizeEvent(event);
}

} // namespace ws
