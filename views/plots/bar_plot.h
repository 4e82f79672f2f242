#pragma once

#include "plots/plot.h"

#include <optional>

namespace ws {

/// A bar for each of some named things, to be chosen by pointer or arrow keys. The highest is highlighted.
class BarPlot : public Plot {
    Q_OBJECT

public:
    struct Bar {
        QString label;
        QString description; ///< For the status line
        double value;        ///< One that is not finite fills the plot
        bool isHollow = false;
    };

    BarPlot(const char* name, const QString& accessibleName, const QString& hint);

    void setLabels(const QString& x, const QString& y);
    /// `places` leaves room for bars that are yet to come.
    void setBars(std::vector<Bar> bars, size_t places);
    const std::vector<Bar>& bars() const { return bars_; }
    void setChosen(std::optional<size_t> bar);
    QRectF boxOf(size_t bar) const;

Q_SIGNALS:
    void barChosen(size_t bar);

protected:
    void spaceTicks() override;
    void mouseMoveEvent(QMouseEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    void leaveEvent(QEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;

private:
    std::optional<size_t> barAt(QPointF pixel) const;
    void pointAt(std::optional<size_t> bar);
    void draw(QPainter& painter) const;

    std::vector<Bar> bars_;
    std::optional<size_t> pointed_;
    std::optional<size_t> chosen_;
};

} // namespace ws
