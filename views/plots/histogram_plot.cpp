#include "plots/histogram_plot.h"

#include "base/text.h"
#include "common/theme.h"
#include "common/widgets.h"

#include <qcustomplot.h>

#include <numeric>

namespace ws {
namespace {

QString valueAxisLabel(const Statistics& statistics, const Histogram& histogram) {
    const int64_t drawn = std::llround(std::accumulate(histogram.counts.begin(), histogram.counts.end(), 0.0));
    std::vector<std::string> parts;
    for (const auto& [count, noun] : {std::pair{statistics.zeros, "zero"},
                                      {statistics.finite - statistics.zeros - drawn, "outlier"},
                                      {statistics.nans, "NaN"},
                                      {statistics.infinities, "infinite value"}}) {
        if (count > 0) {
            parts.push_back(countOf(count, noun));
        }
    }
    return parts.empty() ? "Value" : "Value (not drawn: " + shown(join(parts, ", ")) + ")";
}

} // namespace

HistogramPlot::HistogramPlot()
    : Plot("histogram", "Histogram",
           "Drag the handles to set the heatmap's colours. Scroll to zoom, and double-click to reset."),
      bars_(new QCPBars(plot_->xAxis, plot_->yAxis)), outline_(plot_->addGraph()) {
    bars_->setName("After");
    bars_->setPen(Qt::NoPen);
    bars_->setAntialiasedFill(false); // Else seams show between the bars.
    outline_->setName("Before");
    placeLegendBeside();
    plot_->yAxis->setLabel("Count");
    setLogarithmic(false, true);
    addDrawing("overlay", [this](QPainter& painter) {
        drawThreshold(painter);
        drawLevels(painter);
        drawHandles(painter);
    });
    clear();
}

void HistogramPlot::applyTheme() {
    Plot::applyTheme();
    bars_->setBrush(theme::colours().accent);
    outline_->setPen(QPen(theme::colours().text, 1));
}

void HistogramPlot::setSummaries(const ValueSummary& shown, const ValueSummary& scale, bool outlinesScale) {
    shown_ = shown;
    scale_ = scale;
    outlinesScale_ = outlinesScale;
    setNotice(shown.statistics.finite > shown.statistics.zeros || outlinesScale ? ""
              : shown.statistics.elements() == 0                                ? "There are no values."
              : shown.statistics.zeros == shown.statistics.elements()           ? "Every value is zero."
                                                                                : "Every value is zero, NaN or Inf.");
    rebin();
}

void HistogramPlot::clear() {
    zoomed_.reset();
    shown_ = scale_ = {};
    setNotice(" ");
}

void HistogramPlot::setLogScale(bool logarithmic) {
    setLogarithmic(logarithmic, true);
    zoomed_.reset();
    rebin();
}

void HistogramPlot::rebin() {
    if (!shown_.distribution) {
        return;
    }
    // Only a logarithmic scale can show the tails beside the bulk.
    const bool logarithmic = plot_->yAxis->scaleType() == QCPAxis::stLogarithmic;
    const Interval range = zoomed_.value_or(logarithmic ? scale_.whole : scale_.bulk);
    const int bins =
        static_cast<int>(std::clamp(2 * std::sqrt(static_cast<double>(scale_.statistics.finite)), 16.0, 160.0));
    histogram_ = binned(*shown_.distribution, range.low, range.high, bins);
    const Histogram before = outlinesScale_ ? binned(*scale_.distribution, range.low, range.high, bins) : histogram_;
    bars_->data()->clear();
    outline_->data()->clear();
    const double floor = logarithmic ? 0.5 : 0;
    double tallest = 1;
    for (size_t bin = 0; bin < histogram_.counts.size(); ++bin) {
        if (histogram_.counts[bin] > floor) {
            bars_->addData(histogram_.centre(bin), histogram_.counts[bin]);
        }
        if (outlinesScale_) {
            outline_->addData(histogram_.centre(bin), std::max(before.counts[bin], floor));
        }
        tallest = std::max({tallest, histogram_.counts[bin], before.counts[bin]});
    }
    bars_->setWidth(histogram_.binWidth());
    bars_->setBaseValue(floor);
    plot_->legend->setVisible(outlinesScale_);
    for (QCPAbstractPlottable* drawn : std::initializer_list<QCPAbstractPlottable*>{bars_, outline_}) {
        // A hidden legend would keep its room.
        outlinesScale_ ? drawn->addToLegend() : drawn->removeFromLegend();
    }
    plot_->xAxis->setLabel(valueAxisLabel(shown_.statistics, histogram_));
    plot_->xAxis->setRange(range.low, range.high);
    plot_->yAxis->setRange(floor, tallest * (logarithmic ? 2 : levels_.values.empty() ? 1.08 : 1.2));
    redraw();
}

void HistogramPlot::setHandles(std::optional<Interval> handles) {
    handles_ = handles.value_or(handles_);
    hasHandles_ = handles.has_value();
    redraw();
}

double HistogramPlot::handlePixel(bool isHigh) const {
    return std::max<double>(
        area().left() + 4,
        std::min<double>(area().right() - 4, plot_->xAxis->coordToPixel(isHigh ? handles_.high : handles_.low)));
}

void HistogramPlot::drawThreshold(QPainter& painter) const {
    const double threshold = threshold_.value_or(0);
    if (threshold <= 0) {
        return;
    }
    const QRectF band = QRectF(QPointF(plot_->xAxis->coordToPixel(-threshold), area().top() - 2),
                               QPointF(plot_->xAxis->coordToPixel(threshold), area().bottom() + 2))
                            .intersected(area().adjusted(-2, -2, 2, 2));
    QColor veil = theme::colours().warning;
    veil.setAlpha(30);
    painter.fillRect(band, veil);
    painter.setPen(theme::colours().warning);
    painter.drawRect(band);
    painter.setFont(smallFont());
    painter.drawText(QPointF(band.right() + 6, area().top() + 10), QString("±%1").arg(threshold, 0, 'g', 4));
}

void HistogramPlot::drawLevels(QPainter& painter) const {
    if (levels_.values.empty()) {
        return;
    }
    // Many full lines would hide the bars.
    constexpr size_t few = 32;
    constexpr int caption = 16;
    const double top = levels_.values.size() <= few ? area().top() + caption : area().bottom() - 10;
    painter.setPen(theme::colours().warning);
    for (const float level : levels_.values) {
        const double x = plot_->xAxis->coordToPixel(level);
        painter.drawLine(QLineF(x, top, x, area().bottom()));
    }
    painter.setFont(smallFont());
    painter.drawText(area().adjusted(14, 0, 0, 0), Qt::AlignTop | Qt::AlignLeft,
                     QString("The %1 levels of a typical group of %2").arg(levels_.values.size()).arg(levels_.group));
}

void HistogramPlot::drawHandles(QPainter& painter) const {
    if (!hasHandles_) {
        return;
    }
    painter.setRenderHint(QPainter::Antialiasing);
    for (const bool isHigh : {false, true}) {
        const double x = handlePixel(isHigh);
        painter.setPen(QPen(theme::colours().muted, 1, Qt::DashLine));
        painter.drawLine(QLineF(x, area().top(), x, area().bottom()));
        painter.setPen(Qt::NoPen);
        painter.setBrush(theme::colours().muted);
        painter.drawRoundedRect(QRectF(x - 3.5, area().top() + 1, 7, 16), 3, 3);
    }
}

HistogramPlot::Handle HistogramPlot::handleAt(double x) const {
    constexpr double reach = 9;
    const double toLow = std::abs(x - handlePixel(false));
    const double toHigh = std::abs(x - handlePixel(true));
    return !hasHandles_ || std::min(toLow, toHigh) > reach ? Handle::None : toLow < toHigh ? Handle::Low : Handle::High;
}

void HistogramPlot::moveHandle(bool isHigh, double pixel) {
    Interval range = handles_;
    (isHigh ? range.high : range.low) = plot_->xAxis->pixelToCoord(pixel);
    if (hasHandles_ && range.low < range.high) {
        announce(QString("Colours run from %1 to %2").arg(range.low, 0, 'g', 4).arg(range.high, 0, 'g', 4));
        Q_EMIT rangeChosen(range);
    }
}

void HistogramPlot::reset() {
    zoomed_.reset();
    rebin();
    Q_EMIT rangeChosen(std::nullopt);
}

void HistogramPlot::zoom(double factor, double about) {
    const Interval range{std::max(scale_.whole.low, about + (histogram_.low - about) * factor),
                         std::min(scale_.whole.high, about + (histogram_.high - about) * factor)};
    if (range.high - range.low > (scale_.bulk.high - scale_.bulk.low) / 1000) {
        zoomed_ = range;
        rebin();
    }
}

void HistogramPlot::mousePressEvent(QMouseEvent* event) {
    draggedHandle_ = handleAt(event->position().x());
}

void HistogramPlot::mouseMoveEvent(QMouseEvent* event) {
    const double x = event->position().x();
    if (draggedHandle_ != Handle::None && event->buttons().testFlag(Qt::LeftButton)) {
        moveHandle(draggedHandle_ == Handle::High, x);
        return;
    }
    setCursor(handleAt(x) != Handle::None ? Qt::SplitHCursor : Qt::ArrowCursor);
    const double bin = std::floor((plot_->xAxis->pixelToCoord(x) - histogram_.low) / histogram_.binWidth());
    const bool isInside = shown_.distribution && handleAt(x) == Handle::None && bin >= 0 &&
                          bin < static_cast<double>(histogram_.counts.size());
    announce(isInside ? shown(fmt::format("About {} from {:.4g} to {:.4g}",
                                          countOf(std::llround(histogram_.counts[static_cast<size_t>(bin)]), "value"),
                                          histogram_.low + bin * histogram_.binWidth(),
                                          histogram_.low + (bin + 1) * histogram_.binWidth()))
                      : QString());
}

void HistogramPlot::mouseDoubleClickEvent(QMouseEvent* /*event*/) {
    reset();
}

void HistogramPlot::wheelEvent(QWheelEvent* event) {
    zoom(std::pow(0.8, event->angleDelta().y() / 120.0), plot_->xAxis->pixelToCoord(event->position().x()));
}

void HistogramPlot::keyPressEvent(QKeyEvent* event) {
    constexpr double nudge = 8;
    const bool isHigh = !event->modifiers().testFlag(Qt::ShiftModifier);
    switch (event->key()) {
    case Qt::Key_Left:
    case Qt::Key_Right:
        return moveHandle(isHigh, handlePixel(isHigh) + (event->key() == Qt::Key_Left ? -nudge : nudge));
    case Qt::Key_Plus:
    case Qt::Key_Equal:
    case Qt::Key_Minus:
        return zoom(event->key() == Qt::Key_Minus ? 1.25 : 0.8, plot_->xAxis->range().center());
    case Qt::Key_Home:
        return reset();
    default:
        event->ignore();
    }
}

} // namespace ws
