#include "plots/heatmap_plot.h"

#include "common/theme.h"

#include <qcustomplot.h>

namespace ws {
namespace {

/// Ticks in the middle of groups of `size` entries, numbered in steps of `stride`.
class GroupTicker final : public QCPAxisTicker {
public:
    GroupTicker(int64_t size, int64_t stride, const char* prefix)
        : size_(static_cast<double>(size)), stride_(static_cast<double>(stride)), prefix_(prefix) {
        setTickOrigin((size_ - 1) / 2);
    }

private:
    double getTickStep(const QCPRange& range) override {
        return size_ * std::max(1.0, std::round(cleanMantissa(range.size() / size_ / tickCount())));
    }

    QString getTickLabel(double tick, const QLocale& /*locale*/, QChar /*format*/, int /*precision*/) override {
        return prefix_ + QString::number(std::llround(std::floor(tick / size_) * stride_));
    }

    double size_;
    double stride_;
    QString prefix_;
};

QString axisLabel(const Sheet& sheet, const std::vector<size_t>& dimensions, const char* inMatrix) {
    if (sheet.shape.size() <= 2) {
        return sheet.shape.size() == 2 ? inMatrix : dimensions.empty() ? "" : "Index";
    }
    return dimensions.size() == 1
               ? QString("Dimension %1").arg(dimensions.front())
               : QString("Dimensions %1 to %2, flattened").arg(dimensions.front()).arg(dimensions.back());
}

/// An exact value in as many digits as fit.
QString shortened(const std::string& exact, const QFontMetrics& metrics, double width) {
    QString text = QString::fromStdString(exact);
    bool isReal = false;
    const double value = text.toDouble(&isReal);
    for (int digits = 6; isReal && digits > 0 && metrics.horizontalAdvance(text) > width; --digits) {
        text = QString::number(value, 'g', digits);
    }
    return metrics.elidedText(text, Qt::ElideRight, qCeil(width) + 1);
}

void hatch(QPainter& painter, const QRegion& region) {
    for (const QRect& part : region) {
        painter.fillRect(part, QColor(0xF5, 0xA6, 0x5B, 70));
        painter.fillRect(part, QBrush(QColor(0xF5, 0xA6, 0x5B), Qt::BDiagPattern));
    }
}

} // namespace

void HeatmapPlot::setUpAxes() {
    const MatrixSize kernel = sheet_.kernel;
    const bool isFolded = sheet_.filtersAcross > 1;
    plot_->xAxis->setTicker(QSharedPointer<GroupTicker>::create(
        isFolded ? size_.columns / sheet_.filtersAcross : kernel.columns, 1, isFolded ? "+" : ""));
    plot_->yAxis->setTicker(QSharedPointer<GroupTicker>::create(kernel.rows, sheet_.filtersAcross, ""));
    plot_->yAxis->setTickLabels(!sheet_.down.empty());
    if (sheet_.showsKernels()) {
        plot_->yAxis->setLabel(isFolded ? "First filter" : "Filter");
        plot_->xAxis->setLabel(isFolded ? "Filter within the row, with its input channels side by side"
                                        : "Input channel");
    } else {
        plot_->yAxis->setLabel(axisLabel(sheet_, sheet_.down, "Row"));
        plot_->xAxis->setLabel(axisLabel(sheet_, sheet_.across, "Column"));
    }
}

void HeatmapPlot::showColourScale() {
    constexpr int stops = 64;
    const Interval range = colouring_.showsZeros ? Interval{0, 100} : colouring_.range;
    QCPColorGradient gradient;
    for (int stop = 0; stop <= stops; ++stop) {
        const double along = static_cast<double>(stop) / stops;
        gradient.setColorStopAt(along, QColor(colouring_.showsZeros
                                                  ? sequentialColour(along)
                                                  : colouring_.ofValue(std::lerp(range.low, range.high, along))));
    }
    scale_->setGradient(gradient);
    scale_->setDataRange({range.low, range.high});
    scale_->setLabel(colouring_.showsZeros ? "Zeros, %" : "");
}

void HeatmapPlot::drawCells(QPainter& painter) const {
    for (const Layer* layer : {&backdrop_, &front_}) {
        if (layer->image.isNull() || (layer == &backdrop_ && layer->map == front_.map)) {
            continue;
        }
        // Only the part in sight, since a whole picture at high zoom passes what the painter can scale.
        const Heatmap& map = *layer->map;
        const QRectF whole = pixelsOf(map.spotOf(0), {map.height * map.rowStep, map.width * map.columnStep});
        const QRectF seen = whole.intersected(area());
        const double across = layer->image.width() / whole.width();
        const double down = layer->image.height() / whole.height();
        painter.drawImage(seen, layer->image,
                          {(seen.x() - whole.x()) * across, (seen.y() - whole.y()) * down, seen.width() * across,
                           seen.height() * down});
    }
}

void HeatmapPlot::drawKernelLines(QPainter& painter) const {
    const auto drawEvery = [&](MatrixSize block, double width) {
        constexpr double smallestBlock = 12;
        const QRectF first = pixelsOf({0, 0}, block);
        const Region seen = shownRegion();
        painter.setPen(QPen(theme::colours().window, width));
        for (int64_t row = seen.rows.first / block.rows + 1;
             first.height() >= smallestBlock && row * block.rows < seen.rows.end(); ++row) {
            const double y = pixelsOf({row * block.rows, 0}, block).top();
            painter.drawLine(QLineF(area().left(), y, area().right(), y));
        }
        for (int64_t column = seen.columns.first / block.columns + 1;
             first.width() >= smallestBlock && column * block.columns < seen.columns.end(); ++column) {
            const double x = pixelsOf({0, column * block.columns}, block).left();
            painter.drawLine(QLineF(x, area().top(), x, area().bottom()));
        }
    };
    if (sheet_.showsKernels()) {
        drawEvery(sheet_.kernel, printsValues() ? 3 : 1);
    }
    if (sheet_.filtersAcross > 1) {
        drawEvery({sheet_.kernel.rows, size_.columns / sheet_.filtersAcross}, 3);
    }
}

QRegion HeatmapPlot::paddingOfComponents() const {
    constexpr int64_t mostTested = 128; // Along each side
    const Region seen = shownRegion();
    const MatrixSize step{ceilDiv(seen.rows.count, mostTested), ceilDiv(seen.columns.count, mostTested)};
    const auto isPadding = [&](Spot spot) {
        Shape index = sheet_.indexAt(spot);
        if (unpadded_ && unpadded_->first.size() == index.size()) {
            std::ranges::transform(index, unpadded_->first, index.begin(), std::minus());
        }
        return std::ranges::min(index) < 0 || components_.isPadding(index);
    };
    QRegion added;
    for (int64_t row = seen.rows.first; row < std::min(seen.rows.end(), size_.rows); row += step.rows) {
        QRegion ofRow;
        for (int64_t column = seen.columns.first; column < std::min(seen.columns.end(), size_.columns);
             column += step.columns) {
            if (isPadding({row, column})) {
                ofRow += pixelsOf({row, column}, step).intersected(area()).toAlignedRect();
            }
        }
        added += ofRow;
    }
    return added;
}

void HeatmapPlot::drawBoundaries(QPainter& painter) const {
    constexpr double leastGap = 5;
    painter.setPen(QPen(theme::colours().window, 3));
    double last = -std::numeric_limits<double>::infinity();
    for (const Spot spot : components_.boundariesIn(sheet_)) {
        const QPointF corner = pixelsOf(spot, {1, 1}).topLeft();
        const double along = spot.row > 0 ? corner.y() : corner.x();
        // Lines between thin components would hide their values.
        if (along - std::exchange(last, along) >= leastGap) {
            painter.drawLine(spot.row > 0 ? QLineF(area().left(), along, area().right(), along)
                                          : QLineF(along, area().top(), along, area().bottom()));
        }
    }
}

void HeatmapPlot::drawPadding(QPainter& painter) const {
    if (components_.isDense && picture_.map && !picture_.map->cells.empty() && !sheet_.shape.empty()) {
        hatch(painter, paddingOfComponents());
        return;
    }
    if (!unpadded_ || !picture_.map || picture_.map->cells.empty() || unpadded_->first.size() != sheet_.shape.size()) {
        return;
    }
    const Heatmap& map = *picture_.map;
    const Spot inner = sheet_.spotOf(unpadded_->first);
    // A cell counts as added if its first or last entry is, so that a few new rows among thousands still show.
    const auto isAdded = [&, part = *unpadded_](Spot first, Spot last) {
        return !part.contains(sheet_.indexAt(first)) || !part.contains(sheet_.indexAt(last));
    };
    QRegion added;
    for (int64_t row = map.region.rows.first; row < map.region.rows.end(); row += map.rowStep) {
        if (isAdded({row, inner.column}, {std::min(row + map.rowStep, size_.rows) - 1, inner.column})) {
            added += pixelsOf({row, 0}, {map.rowStep, size_.columns})
                         .intersected(area())
                         .toAlignedRect()
                         .adjusted(0, -1, 0, 1);
        }
    }
    for (int64_t column = map.region.columns.first; column < map.region.columns.end(); column += map.columnStep) {
        if (isAdded({inner.row, column}, {inner.row, std::min(column + map.columnStep, size_.columns) - 1})) {
            added += pixelsOf({0, column}, {size_.rows, map.columnStep})
                         .intersected(area())
                         .toAlignedRect()
                         .adjusted(-1, 0, 1, 0);
        }
    }
    hatch(painter, added);
}

bool HeatmapPlot::printsValues() const {
    const QRectF cell = pixelsOf({0, 0}, {1, 1});
    return !picture_.texts.empty() && cell.width() >= 44 && cell.height() >= 13;
}

void HeatmapPlot::drawValues(QPainter& painter) const {
    painter.setFont(smallFont());
    for (size_t cell = 0; printsValues() && cell < picture_.texts.size(); ++cell) {
        const QRectF box = pixelsOf(picture_.map->spotOf(cell), {1, 1});
        const QString text = shortened(picture_.texts[cell], painter.fontMetrics(), box.width() - 6);
        // A label that is partly cut off would be misread.
        if (QRectF(area()).contains(painter.boundingRect(box, Qt::AlignCenter, text).adjusted(0, 2, 0, -2))) {
            painter.setPen(textColourOn(colouring_.ofCell(picture_.map->cells[cell])));
            painter.drawText(box, Qt::AlignCenter, text);
        }
    }
}

void HeatmapPlot::drawMarks(QPainter& painter) const {
    constexpr double radius = 6;
    painter.setRenderHint(QPainter::Antialiasing);
    for (const QPen& pen : {QPen(Qt::white, 3.5), QPen(Qt::black, 1.5)}) {
        painter.setPen(pen);
        for (const size_t cell : picture_.markedCells) {
            const QRectF box = pixelsOf(picture_.map->spotOf(cell), {picture_.map->rowStep, picture_.map->columnStep});
            if (!colouring_.showsZeros && std::max(box.width(), box.height()) < 2 * radius) {
                painter.drawEllipse(box.center(), radius, radius);
            }
        }
        if (cursor_) {
            const QRectF cell = pixelsOf(*cursor_, {1, 1});
            QRectF box({}, cell.size().expandedTo({9, 9}));
            box.moveCenter(cell.center());
            painter.drawRect(box);
        }
    }
}

} // namespace ws
