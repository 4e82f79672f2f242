#include "plots/bar_plot.h"

#include "common/theme.h"

#include <qcustomplot.h>

namespace ws {

BarPlot::BarPlot(const char* name, const QString& accessibleName, const QString& hint)
    : Plot(name, accessibleName, hint) {
    setLogarithmic(false);
    addDrawing("overlay", [this](QPainter& painter) { draw(painter); });
}

void BarPlot::setLabels(const QString& x, const QString& y) {
    plot_->xAxis->setLabel(x);
    plot_->yAxis->setLabel(y);
}

void BarPlot::setBars(std::vector<Bar> bars, size_t places) {
    bars_ = std::move(bars);
    pointed_ = pointed_ < bars_.size() ? pointed_ : std::nullopt;
    double highest = 0;
    for (const Bar& bar : bars_) {
        highest = std::isfinite(bar.value) ? std::max(highest, bar.value) : highest;
    }
    plot_->xAxis->setRange(-0.6, static_cast<double>(std::max<size_t>(places, 1)) - 0.4);
    plot_->yAxis->setRange(0, highest > 0 ? highest * 1.08 : 1);
    redraw();
}

void BarPlot::setChosen(std::optional<size_t> bar) {
    chosen_ = bar;
    redraw();
}

void BarPlot::spaceTicks() {
    Plot::spaceTicks();
    constexpr double gap = 8;
    const auto ticker = QSharedPointer<QCPAxisTickerText>::create();
    const double barWidth = std::max(width() - 80, 1) / plot_->xAxis->range().size();
    const QFontMetrics metrics(smallFont());
    int widest = 1;
    for (const Bar& bar : bars_) {
        widest = std::max(widest, metrics.horizontalAdvance(bar.label));
    }
    const auto stride = static_cast<size_t>(std::ceil((widest + gap) / barWidth));
    for (size_t index = 0; index < bars_.size(); index += stride) {
        ticker->addTick(static_cast<double>(index), bars_[index].label);
    }
    plot_->xAxis->setTicker(ticker);
}

QRectF BarPlot::boxOf(size_t bar) const {
    constexpr double widest = 64;
    const double middle = plot_->xAxis->coordToPixel(static_cast<double>(bar));
    const double half = std::min(0.38 * area().width() / plot_->xAxis->range().size(), widest / 2);
    const double value = bars_[bar].value;
    const double bottom = plot_->yAxis->coordToPixel(0);
    const double top = plot_->yAxis->coordToPixel(std::isfinite(value) ? value : plot_->yAxis->range().upper);
    return {QPointF(middle - half, std::min(top, bottom - 1)), QPointF(middle + half, bottom)};
}

void BarPlot::draw(QPainter& painter) const {
    painter.setRenderHint(QPainter::Antialiasing);
    const auto highest = std::ranges::max_element(bars_, {}, [](const Bar& bar) {
        return bar.isHollow ? -HUGE_VAL : std::isfinite(bar.value) ? bar.value : HUGE_VAL;
    });
    for (size_t index = 0; index < bars_.size(); ++index) {
        const Bar& bar = bars_[index];
        const QColor colour = theme::series(&bar == &*highest ? 1 : 0);
        painter.setBrush(bar.isHollow ? QBrush() : colour);
        if (index == chosen_ || index == pointed_) {
            painter.setPen(QPen(index == chosen_ ? theme::colours().text : theme::colours().muted, 2));
        } else {
            painter.setPen(bar.isHollow ? QPen(theme::colours().muted, 1, Qt::DashLine) : QPen(Qt::NoPen));
        }
        painter.drawRoundedRect(boxOf(index), 2, 2);
    }
}

std::optional<size_t> BarPlot::barAt(QPointF pixel) const {
    const int64_t index = std::llround(plot_->xAxis->pixelToCoord(pixel.x()));
    return index >= 0 && index < std::ssize(bars_) ? std::optional(static_cast<size_t>(index)) : std::nullopt;
}

void BarPlot::pointAt(std::optional<size_t> bar) {
    pointed_ = bar;
    announce(bar ? bars_[*bar].description : QString());
    redrawOverlay();
}

void BarPlot::mouseMoveEvent(QMouseEvent* event) {
    pointAt(barAt(event->position()));
}

void BarPlot::mousePressEvent(QMouseEvent* event) {
    if (const std::optional<size_t> bar = barAt(event->position()); bar && event->button() == Qt::LeftButton) {
        Q_EMIT barChosen(*bar);
    }
}

void BarPlot::leaveEvent(QEvent* /*event*/) {
    pointed_.reset();
    redrawOverlay();
}

void BarPlot::keyPressEvent(QKeyEvent* event) {
    const int key = event->key();
    if (pointed_ && (key == Qt::Key_Return || key == Qt::Key_Enter)) {
        Q_EMIT barChosen(*pointed_);
    } else if (!bars_.empty() && (key == Qt::Key_Left || key == Qt::Key_Right)) {
        pointAt(pointed_ ? (*pointed_ + (key == Qt::Key_Right ? 1 : bars_.size() - 1)) % bars_.size() : 0);
    } else {
        event->ignore();
    }
}

} // namespace ws
