#include "tensor/plots.h"

#include "common/colour_map.h"

#include <qcustomplot.h>

namespace ws {
namespace {

// An entry's index is the centre of its cell on the axes.
constexpr double halfCell = 0.5;

Range entriesIn(const QCPRange& range) {
    const auto first = static_cast<int64_t>(std::floor(range.lower + halfCell));
    return {first, static_cast<int64_t>(std::ceil(range.upper + halfCell)) - first};
}

QString spanText(const char* noun, int64_t index, Range shown, int64_t step) {
    const int64_t first = index - (index - shown.first) % step;
    const int64_t last = std::min(first + step, shown.end()) - 1;
    return first == last ? QString("%1 %2").arg(noun).arg(first) : QString("%1s %2–%3").arg(noun).arg(first).arg(last);
}

} // namespace

/// Draws the latest image where it belongs, stretched during a zoom until the next one arrives.
class HeatmapPlot::Picture final : public QCPLayerable {
public:
    explicit Picture(QCustomPlot* plot) : QCPLayerable(plot) {}

    std::shared_ptr<const Heatmap> map;
    QImage image;

protected:
    QRect clipRect() const override { return mParentPlot->axisRect()->rect(); }
    void applyDefaultAntialiasingHint(QCPPainter* painter) const override { painter->setAntialiasing(false); }

    void draw(QCPPainter* painter) override {
        if (!map) {
            return;
        }
        const auto corner = [&](int64_t x, int64_t y) {
            return QPointF(mParentPlot->xAxis->coordToPixel(
                               static_cast<double>(map->region.columns.first + x * map->columnStep) - halfCell),
                           mParentPlot->yAxis->coordToPixel(
                               static_cast<double>(map->region.rows.first + y * map->rowStep) - halfCell));
        };
        painter->drawImage(QRectF(corner(0, 0), corner(map->width, map->height)), image);
    }
};

HeatmapPlot::HeatmapPlot()
    : Plot("heatmap", "Heatmap"), picture_(new Picture(plot_)), scale_(new QCPColorScale(plot_)) {
    plot_->setInteractions(QCP::iRangeDrag | QCP::iRangeZoom);
    plot_->axisRect()->setRangeZoomFactor(0.75);
    plot_->xAxis->setLabel("Column");
    plot_->yAxis->setLabel("Row");
    plot_->yAxis->setRangeReversed(true);
    for (QCPAxis* axis : {plot_->xAxis, plot_->yAxis}) {
        const auto wholeNumbers = QSharedPointer<QCPAxisTickerFixed>::create();
        wholeNumbers->setTickStep(1);
        wholeNumbers->setScaleStrategy(QCPAxisTickerFixed::ssMultiples);
        axis->setTicker(wholeNumbers);
        axis->setNumberPrecision(12);
        axis->grid()->setVisible(false);
        connect(axis, qOverload<const QCPRange&>(&QCPAxis::rangeChanged), this, [this, axis] {
            keepInside(*axis, axis == plot_->xAxis ? size_.columns : size_.rows);
            Q_EMIT viewChanged();
        });
    }

    QCPColorGradient gradient;
    constexpr int stops = 32;
    for (int stop = 0; stop <= stops; ++stop) {
        gradient.setColorStopAt(static_cast<double>(stop) / stops, QColor(divergingColour(2.0 * stop / stops - 1)));
    }
    scale_->setGradient(gradient);
    scale_->setBarWidth(10);
    scale_->setRangeDrag(false);
    scale_->setRangeZoom(false);
    for (QCPAxis* axis : scale_->axis()->axisRect()->axes()) {
        applyTheme(*axis);
        axis->grid()->setVisible(false);
    }
    plot_->plotLayout()->addElement(0, 1, scale_);
    auto* margins = new QCPMarginGroup(plot_);
    plot_->axisRect()->setMarginGroup(QCP::msTop | QCP::msBottom, margins);
    plot_->axisRect()->setMinimumMargins({62, 8, 4, 0});
    scale_->setMarginGroup(QCP::msTop | QCP::msBottom, margins);

    connect(plot_, &QCustomPlot::mouseDoubleClick, this, &HeatmapPlot::showWhole);
    connect(plot_, &QCustomPlot::mouseMove, this,
            [this](const QMouseEvent* event) { Q_EMIT pointedAt(describePoint(event->pos())); });
}

void HeatmapPlot::setMatrixSize(MatrixSize size) {
    size = {std::max<int64_t>(size.rows, 1), std::max<int64_t>(size.columns, 1)};
    if (size.rows != size_.rows || size.columns != size_.columns) {
        size_ = size;
        picture_->map = nullptr;
        showWhole();
    }
}

void HeatmapPlot::showWhole() {
    plot_->xAxis->setRange(-halfCell, static_cast<double>(size_.columns) - halfCell);
    plot_->yAxis->setRange(-halfCell, static_cast<double>(size_.rows) - halfCell);
    redraw();
}

Region HeatmapPlot::visibleRegion() const {
    return {entriesIn(plot_->yAxis->range()), entriesIn(plot_->xAxis->range())};
}

QSize HeatmapPlot::resolution() const {
    // Less the axes, which are not laid out before the first paint. Fewer cells than pixels means none is dropped.
    const QSize axes(170, 60);
    return (size() - axes).expandedTo({16, 16}) * devicePixelRatio();
}

void HeatmapPlot::setPicture(std::shared_ptr<const Heatmap> map, const QImage& image, double colourLimit) {
    picture_->map = std::move(map);
    picture_->image = image;
    scale_->setDataRange({-colourLimit, colourLimit});
    redraw();
}

void HeatmapPlot::resizeEvent(QResizeEvent* /*event*/) {
    Q_EMIT viewChanged();
}

void HeatmapPlot::leaveEvent(QEvent* /*event*/) {
    Q_EMIT pointedAt({});
}

void HeatmapPlot::keepInside(QCPAxis& axis, int64_t length) {
    constexpr double fewestEntries = 4;
    const double span = std::min(std::max(axis.range().size(), fewestEntries), static_cast<double>(length));
    const double lower =
        std::clamp(axis.range().center() - span / 2, -halfCell, static_cast<double>(length) - span - halfCell);
    const QSignalBlocker noRecursion(axis);
    axis.setRange(lower, lower + span);
}

QString HeatmapPlot::describePoint(QPoint position) const {
    const Heatmap* map = picture_->map.get();
    const int64_t row = std::llround(plot_->yAxis->pixelToCoord(position.y()));
    const int64_t column = std::llround(plot_->xAxis->pixelToCoord(position.x()));
    const Heatmap::Cell* cell =
        map != nullptr && plot_->axisRect()->rect().contains(position) ? map->cellAt(row, column) : nullptr;
    if (cell == nullptr) {
        return {};
    }
    const QString place = spanText("Row", row, map->region.rows, map->rowStep) + ", " +
                          spanText("column", column, map->region.columns, map->columnStep);
    if (map->rowStep == 1 && map->columnStep == 1) {
        return QString("%1: %2").arg(place).arg(cell->peak, 0, 'g', 7);
    }
    return QString("%1: peak %2, %3% zeros").arg(place).arg(cell->peak, 0, 'g', 4).arg(qRound(cell->zeros * 100));
}

} // namespace ws
