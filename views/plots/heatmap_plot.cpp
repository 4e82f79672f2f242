#include "plots/heatmap_plot.h"

#include "common/widgets.h"

#include <qcustomplot.h>

namespace ws {
namespace {

// An entry's index is the centre of its cell on the axes.
constexpr double halfCell = 0.5;
// Zooming ends at cells of this size, which hold a printed value.
constexpr QSizeF largestCell(84, 30);

Range entriesIn(double from, double to) {
    const auto first = static_cast<int64_t>(std::floor(from));
    return {first, static_cast<int64_t>(std::ceil(to)) - first};
}

Spot spotAt(QPointF entry) {
    return {static_cast<int64_t>(std::floor(entry.y())), static_cast<int64_t>(std::floor(entry.x()))};
}

QPointF centreOf(Spot spot) {
    return {static_cast<double>(spot.column) + halfCell, static_cast<double>(spot.row) + halfCell};
}

} // namespace

HeatmapPlot::HeatmapPlot()
    : Plot("heatmap", "Heatmap",
           "A cell shows its entry of largest magnitude. Scroll to zoom, drag to pan, click for a value."),
      scale_(new QCPColorScale(plot_)) {
    plot_->yAxis->setRangeReversed(true);
    plot_->yAxis->grid()->setVisible(false);
    scale_->setBarWidth(10);
    showColourScale();
    plot_->plotLayout()->addElement(0, 1, scale_);
    auto* margins = new QCPMarginGroup(plot_);
    plot_->axisRect()->setMarginGroup(QCP::msTop | QCP::msBottom, margins);
    plot_->axisRect()->setMinimumMargins({62, 8, 4, 0});
    scale_->setMarginGroup(QCP::msTop | QCP::msBottom, margins);
    addDrawing("main", [this](QPainter& painter) {
        drawCells(painter);
        drawKernelLines(painter);
        drawPadding(painter);
        drawBoundaries(painter);
        drawValues(painter);
        drawMarks(painter);
    });
}

void HeatmapPlot::applyTheme() {
    Plot::applyTheme();
    for (QCPAxis* axis : scale_->axis()->axisRect()->axes()) {
        Plot::applyTheme(*axis);
        axis->grid()->setVisible(false);
    }
}

void HeatmapPlot::spaceTicks() {
    Plot::spaceTicks();
    scale_->axis()->ticker()->setTickCount(plot_->yAxis->ticker()->tickCount());
}

void HeatmapPlot::setSheet(const Sheet& sheet) {
    const MatrixSize size{std::max<int64_t>(sheet.size().rows, 1), std::max<int64_t>(sheet.size().columns, 1)};
    // Stepping through slices keeps the zoom and the cursor.
    const bool isNextSlice = sheet.fixed != sheet_.fixed && sheet.shape == sheet_.shape && sheet.down == sheet_.down &&
                             sheet.across == sheet_.across;
    sheet_ = sheet;
    size_ = size;
    backdrop_ = {};
    setUpAxes();
    if (!isNextSlice) {
        picture_ = {};
        front_ = {};
        cursor_.reset();
        showWhole();
    }
    Q_EMIT cursorMoved();
}

void HeatmapPlot::showWhole() {
    setView({0, 0, static_cast<double>(size_.columns), static_cast<double>(size_.rows)});
}

QRectF HeatmapPlot::view() const {
    const QCPRange x = plot_->xAxis->range();
    const QCPRange y = plot_->yAxis->range();
    return {x.lower + halfCell, y.lower + halfCell, x.size(), y.size()};
}

void HeatmapPlot::setView(QRectF wanted) {
    const auto fit = [](QCPAxis& axis, double from, double span, int64_t entries) {
        const auto length = static_cast<double>(entries);
        const double lower = std::clamp(from, 0.0, length - std::min(span, length)) - halfCell;
        axis.setRange(lower, lower + std::min(span, length));
    };
    fit(*plot_->xAxis, wanted.x(), wanted.width(), size_.columns);
    fit(*plot_->yAxis, wanted.y(), wanted.height(), size_.rows);
    redraw();
    Q_EMIT viewChanged();
}

void HeatmapPlot::zoom(double factor, QPointF about) {
    const QRectF now = view();
    const QSizeF room = QSizeF(resolution()) / devicePixelRatio();
    const double width = std::max(now.width() * factor, std::max(2.0, room.width() / largestCell.width()));
    const double height = std::max(now.height() * factor, std::max(2.0, room.height() / largestCell.height()));
    setView({about.x() - (about.x() - now.x()) * width / now.width(),
             about.y() - (about.y() - now.y()) * height / now.height(), width, height});
}

void HeatmapPlot::goTo(Spot spot) {
    zoom(0, centreOf(spot));
    setView(view().translated(centreOf(spot) - view().center()));
    moveCursor(spot);
}

void HeatmapPlot::moveCursor(Spot spot) {
    cursor_ = spot = {std::clamp<int64_t>(spot.row, 0, size_.rows - 1),
                      std::clamp<int64_t>(spot.column, 0, size_.columns - 1)};
    const QRectF inner = view().adjusted(halfCell, halfCell, -halfCell, -halfCell);
    const QPointF centre = centreOf(spot);
    setView(view().translated(centre.x() - std::max(inner.left(), std::min(centre.x(), inner.right())),
                              centre.y() - std::max(inner.top(), std::min(centre.y(), inner.bottom()))));
    announce({});
    Q_EMIT cursorMoved();
}

Region HeatmapPlot::shownRegion() const {
    return {entriesIn(view().top(), view().bottom()), entriesIn(view().left(), view().right())};
}

QSize HeatmapPlot::resolution() const {
    // Less the axes, which are not laid out before the first paint. Fewer cells than pixels means none is dropped.
    const QSize axes(170, 60);
    return (size() - axes).expandedTo({16, 16}) * devicePixelRatio();
}

void HeatmapPlot::setPicture(HeatmapPicture picture, const Colouring& colouring) {
    picture_ = std::move(picture);
    front_ = {picture_.map, {}};
    const bool isWhole = picture_.map && picture_.map->region.rows.count == size_.rows &&
                         picture_.map->region.columns.count == size_.columns;
    if (isWhole || !picture_.map) {
        backdrop_ = {};
    }
    setColouring(colouring);
    if (isWhole) {
        backdrop_ = front_;
    }
}

void HeatmapPlot::setColouring(const Colouring& colouring) {
    // The backdrop is seen for a moment, so it may keep the range that suited it.
    if (colouring.showsZeros != colouring_.showsZeros) {
        backdrop_ = {};
    }
    const bool hasNewScale = std::exchange(colouring_, colouring) != colouring;
    front_.image = front_.map ? paintHeatmap(*front_.map, colouring) : QImage();
    if (hasNewScale) {
        showColourScale();
    }
    redraw();
}

QPointF HeatmapPlot::entryAt(QPointF pixel) const {
    return {plot_->xAxis->pixelToCoord(pixel.x()) + halfCell, plot_->yAxis->pixelToCoord(pixel.y()) + halfCell};
}

QRectF HeatmapPlot::pixelsOf(Spot first, MatrixSize size) const {
    const auto corner = [&](int64_t row, int64_t column) {
        return QPointF(plot_->xAxis->coordToPixel(static_cast<double>(column) - halfCell),
                       plot_->yAxis->coordToPixel(static_cast<double>(row) - halfCell));
    };
    return {corner(first.row, first.column), corner(first.row + size.rows, first.column + size.columns)};
}

QString HeatmapPlot::describe(Spot spot) const {
    const Heatmap* map = picture_.map.get();
    const Heatmap::Cell* cell = map != nullptr ? map->cellAt(spot.row, spot.column) : nullptr;
    if (cell == nullptr) {
        return {};
    }
    const auto number = static_cast<size_t>(cell - map->cells.data());
    const std::string place = formatIndex(sheet_.indexAt(spot));
    if (map->rowStep == 1 && map->columnStep == 1) {
        return shown(place + " = " +
                     (picture_.texts.empty() ? fmt::format("{:.7g}", cell->peak) : picture_.texts[number]));
    }
    return shown(fmt::format("{} × {} entries around {}: peak {:.4g}, {:.0f}% zeros{}", map->rowStep, map->columnStep,
                             place, cell->peak, cell->zeros * 100, map->isSampled ? " (sampled)" : ""));
}

void HeatmapPlot::resizeEvent(QResizeEvent* event) {
    Plot::resizeEvent(event);
    Q_EMIT viewChanged();
}

void HeatmapPlot::wheelEvent(QWheelEvent* event) {
    zoom(std::pow(0.75, event->angleDelta().y() / 120.0), entryAt(event->position()));
}

void HeatmapPlot::mousePressEvent(QMouseEvent* event) {
    pressedAt_ = event->position();
    viewWhenPressed_ = view();
}

void HeatmapPlot::mouseMoveEvent(QMouseEvent* event) {
    if (event->buttons().testFlag(Qt::LeftButton)) {
        setView(viewWhenPressed_.translated(entryAt(pressedAt_) - entryAt(event->position())));
    } else {
        announce(area().contains(event->pos()) ? describe(spotAt(entryAt(event->position()))) : QString());
    }
}

void HeatmapPlot::mouseReleaseEvent(QMouseEvent* event) {
    const bool isClick = (event->position() - pressedAt_).manhattanLength() < QApplication::startDragDistance();
    if (isClick && event->button() == Qt::LeftButton && area().contains(event->pos())) {
        moveCursor(spotAt(entryAt(event->position())));
    }
}

void HeatmapPlot::mouseDoubleClickEvent(QMouseEvent* /*event*/) {
    showWhole();
    pressedAt_ = {};
    viewWhenPressed_ = view();
}

void HeatmapPlot::keyPressEvent(QKeyEvent* event) {
    const Spot spot = cursor_.value_or(spotAt(view().center()));
    const int64_t down = picture_.map ? picture_.map->rowStep : 1;
    const int64_t across = picture_.map ? picture_.map->columnStep : 1;
    const auto page = static_cast<int64_t>(view().height());
    switch (event->key()) {
    case Qt::Key_Left:
    case Qt::Key_Right:
        return moveCursor({spot.row, spot.column + (event->key() == Qt::Key_Left ? -across : across)});
    case Qt::Key_Up:
    case Qt::Key_Down:
        return moveCursor({spot.row + (event->key() == Qt::Key_Up ? -down : down), spot.column});
    case Qt::Key_PageUp:
    case Qt::Key_PageDown:
        return moveCursor({spot.row + (event->key() == Qt::Key_PageUp ? -page : page), spot.column});
    case Qt::Key_Plus:
    case Qt::Key_Equal:
    case Qt::Key_Minus:
        return zoom(event->key() == Qt::Key_Minus ? 2 : 0.5, centreOf(spot));
    case Qt::Key_Home:
        return showWhole();
    default:
        event->ignore();
    }
}

} // namespace ws
