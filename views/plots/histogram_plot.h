#pragma once

#include "analysis/pictures/value_summary.h"
#include "analysis/statistics/samples.h"
#include "plots/plot.h"

#include <optional>

class QCPBars;
class QCPGraph;

namespace ws {

/// A histogram with two handles that set a heatmap's colour range. The wheel zooms, and a double click resets both.
class HistogramPlot : public Plot {
    Q_OBJECT

public:
    HistogramPlot();

    /// `scale` sets the axis, so that it holds still while a slider moves. With `outlinesScale` it is drawn too.
    void setSummaries(const ValueSummary& shown, const ValueSummary& scale, bool outlinesScale);
    void clear();
    void setLogScale(bool logarithmic);
    /// Shades the magnitudes that pruning takes.
    void setThreshold(std::optional<double> threshold) { threshold_ = threshold; }
    /// Marks the values that a quantized group can hold.
    void setLevels(Levels levels) { levels_ = std::move(levels); }
    const Levels& levels() const { return levels_; }
    /// Empty where the heatmap shows other values.
    void setHandles(std::optional<Interval> handles);
    /// Where a handle is drawn: at the edge, if its value is beyond.
    double handlePixel(bool isHigh) const;

Q_SIGNALS:
    /// Empty goes back to the automatic range.
    void rangeChosen(std::optional<ws::Interval> range);

protected:
    void applyTheme() override;
    void mousePressEvent(QMouseEvent* event) override;
    void mouseMoveEvent(QMouseEvent* event) override;
    void mouseDoubleClickEvent(QMouseEvent* event) override;
    void wheelEvent(QWheelEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;

private:
    enum class Handle : uint8_t { None, Low, High };

    void rebin();
    void reset();
    void zoom(double factor, double about);
    Handle handleAt(double x) const;
    void moveHandle(bool isHigh, double pixel);
    void drawThreshold(QPainter& painter) const;
    void drawLevels(QPainter& painter) const;
    void drawHandles(QPainter& painter) const;

    QCPBars* bars_;
    QCPGraph* outline_;
    ValueSummary shown_; ///< Without a distribution while it is clear
    ValueSummary scale_;
    bool outlinesScale_ = false;
    Histogram histogram_;
    std::optional<Interval> zoomed_;
    std::optional<double> threshold_;
    Levels levels_;
    Interval handles_{-1, 1};
    bool hasHandles_ = true;
    Handle draggedHandle_ = Handle::None;
};

} // namespace ws
