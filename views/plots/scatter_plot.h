#pragma once

#include "plots/plot.h"

#include <optional>

namespace ws {

/// Labelled points on logarithmic axes, to be chosen by pointer or arrow keys. The wheel zooms.
class ScatterPlot : public Plot {
    Q_OBJECT

public:
    struct Point {
        QString label;
        QString description; ///< For the status line
        double x;
        double y;
        size_t series; ///< Gives its colour
        bool isHollow = false;
        bool isChosen = false;
    };

    ScatterPlot(const char* name, const QString& accessibleName, const QString& hint);

    void setLabels(const QString& x, const QString& y);
    /// Joins the points and leaves them unlabelled, over a linear horizontal axis. Call it before `setPoints`.
    void setCurve(bool isCurve);
    /// Joins the points of one series, and labels only a chosen one among them.
    void setJoinedSeries(size_t series) { joinedSeries_ = series; }
    /// A labelled level that the points are compared with. The vertical axis then spans only what there is.
    void setBaseline(double y, const QString& label, bool isLinear = false);
    void setPoints(std::vector<Point> points);
    /// From left to right.
    const std::vector<Point>& points() const { return points_; }
    QPointF pixelOf(size_t point) const;

Q_SIGNALS:
    void pointChosen(const QString& label);

protected:
    void mouseMoveEvent(QMouseEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    void mouseDoubleClickEvent(QMouseEvent* event) override;
    void wheelEvent(QWheelEvent* event) override;
    void leaveEvent(QEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;

private:
    void fitAxes();
    void fitSizeAxis();
    void zoom(double factor, QPointF pixel);
    QPointF exactPixelOf(size_t point) const;
    /// Where the marks are drawn: each at the nearest place to its point where it covers no other.
    std::vector<QPointF> markPixels() const;
    std::optional<size_t> pointNear(QPointF pixel) const;
    void pointAt(std::optional<size_t> point);
    void drawGuides(QPainter& painter) const;
    void drawPoints(QPainter& painter) const;
    void drawLabels(QPainter& painter) const;

    std::vector<Point> points_;
    std::optional<size_t> pointed_;
    bool isZoomed_ = false;
    bool isCurve_ = false;
    bool isLinear_ = false; ///< The vertical axis, where there is a baseline
    std::optional<size_t> joinedSeries_;
    std::optional<double> baseline_;
    QString baselineLabel_;
    double lowestDrawn_ = 0; ///< Lower points are drawn here, as arrows
};

} // namespace ws
