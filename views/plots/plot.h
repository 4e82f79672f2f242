#pragma once

#include <QWidget>

class QCPAxis;
class QCustomPlot;
class QLabel;

namespace ws {

/// A plot that fills its widget and follows the palette. Plots only draw answers from the core, and QCustomPlot stays
/// inside them. Their input arrives as this widget's own events.
class Plot : public QWidget {
    Q_OBJECT

public:
    enum class Format : uint8_t { Png, Pdf };

    /// The bytes of a file with what is shown.
    QByteArray picture(Format format);
    /// Shows a message in the middle, for when there is nothing to draw.
    void setNotice(const QString& text);
    QString notice() const;

protected:
    /// `hint` goes to the status line while the pointer is over nothing in particular.
    Plot(const char* name, const QString& accessibleName, const QString& hint);

    virtual void applyTheme();
    static void applyTheme(QCPAxis& axis);
    /// Runs before each painting, so that the labels of a small plot do not overlap.
    virtual void spaceTicks();
    static QFont smallFont();
    /// Large numbers on the vertical axis are written as "25 K".
    void setLogarithmic(bool logarithmic, bool hasWholeTicks = false);
    /// Beside the axes, the legend covers no data.
    void placeLegendBeside();
    /// `draw` paints within the axes. On the layer "overlay" it can be repainted alone.
    void addDrawing(const char* layer, std::function<void(QPainter&)> draw);
    QRect area() const;
    void redraw();
    void redrawOverlay();
    /// Tells the status line and screen readers. Empty shows the hint.
    void announce(const QString& text);

    void showEvent(QShowEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;
    bool event(QEvent* event) override;

    QCustomPlot* plot_;

private:
    QLabel* notice_;
    bool isThemed_ = false;
};

} // namespace ws
