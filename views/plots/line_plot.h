#pragma once

#include "plots/plot.h"

#include <optional>

namespace ws {

/// Lines over whole numbers, such as layers or steps, whose points can be chosen by pointer or arrow keys.
class LinePlot : public Plot {
    Q_OBJECT

public:
    struct Series {
        QString name;
        std::vector<double> x;   ///< Ascending. Empty counts from 0.
        std::vector<double> y;   ///< NaN leaves a gap
        bool isBackdrop = false; ///< Drawn thin and grey, to compare the others with
    };

    LinePlot(const char* name, const QString& accessibleName, const QString& hint = {});

    void setLabels(const QString& x, const QString& y);
    void setSeries(std::vector<Series> series);
    const std::vector<Series>& series() const { return series_; }
    void setLogScale(bool logarithmic);
    /// A labelled upright line. An empty label takes it away.
    void setMark(double x, const QString& label);

Q_SIGNALS:
    void pointChosen(size_t series, size_t point);

protected:
    void applyTheme() override;
    void mouseMoveEvent(QMouseEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    void leaveEvent(QEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;

private:
    struct Point {
        size_t series;
        size_t index;
    };

    void rebuild();
    void placeLegend();
    void fitAxes();
    QPointF pixelOf(Point point) const;
    std::optional<Point> pointNear(QPointF pixel) const;
    void pointAt(std::optional<Point> point);
    void drawOverlay(QPainter& painter) const;

    std::vector<Series> series_;
    std::optional<Point> pointed_;
    bool logarithmic_ = false;
    double markAt_ = 0;
    QString mark_;
};

} // namespace ws
