#pragma once

// The plots of one tensor. They only draw answers from the core, and QCustomPlot stays inside them.

#include "analysis/heatmap.h"
#include "analysis/portrait.h"

#include <QImage>
#include <QWidget>

class QCPAxis;
class QCPBars;
class QCPColorScale;
class QCPGraph;
class QCustomPlot;

namespace ws {

/// A themed plot that fills its widget.
class Plot : public QWidget {
protected:
    explicit Plot(const char* name, const QString& accessibleName);

    static void applyTheme(QCPAxis& axis);
    void setLogarithmic(bool logarithmic);
    void redraw();

    QCustomPlot* plot_;
};

/// The wheel zooms, dragging pans, and a double click shows the whole matrix again.
class HeatmapPlot : public Plot {
    Q_OBJECT

public:
    HeatmapPlot();

    /// Shows the whole matrix, unless it has the size that it had.
    void setMatrixSize(MatrixSize size);
    void showWhole();
    Region visibleRegion() const;
    /// How many cells fit.
    QSize resolution() const;

    void setPicture(std::shared_ptr<const Heatmap> map, const QImage& image, double colourLimit);

Q_SIGNALS:
    void viewChanged();
    /// Empty when the pointer is over no value.
    void pointedAt(const QString& description);

protected:
    void resizeEvent(QResizeEvent* event) override;
    void leaveEvent(QEvent* event) override;

private:
    class Picture;

    void keepInside(QCPAxis& axis, int64_t length);
    QString describePoint(QPoint position) const;

    MatrixSize size_{1, 1};
    Picture* picture_;
    QCPColorScale* scale_;
};

class HistogramPlot : public Plot {
public:
    HistogramPlot();

    /// Null clears it. With `compared`, the values before are drawn as an outline.
    void setPortrait(const Portrait* portrait, bool compared);
    void setLogScale(bool logarithmic);

private:
    void fitCounts();

    QCPBars* after_;
    QCPGraph* before_;
    double tallest_ = 1;
};

class SpectrumPlot : public Plot {
public:
    SpectrumPlot();

    /// `before` is empty where there is no edit.
    void setValues(const std::vector<double>& after, const std::vector<double>& before);

private:
    QCPGraph* before_;
    QCPGraph* after_;
};

} // namespace ws
