#pragma once

#include "analysis/pictures/components.h"
#include "analysis/pictures/tensor_content.h"
#include "common/colour_map.h"
#include "plots/plot.h"

class QCPColorScale;

namespace ws {

/// The wheel zooms, dragging pans, a click or the arrow keys set the cursor, and a double click shows the whole.
class HeatmapPlot : public Plot {
    Q_OBJECT

public:
    HeatmapPlot();

    /// Forgets the picture and the cursor, and shows the whole.
    void setSheet(const Sheet& sheet);
    void showWhole();
    /// Sets the cursor, and zooms in until the values around it can be read.
    void goTo(Spot spot);
    const std::optional<Spot>& cursorSpot() const { return cursor_; }

    Region shownRegion() const;
    /// How many cells fit.
    QSize resolution() const;

    void setPicture(HeatmapPicture picture, const Colouring& colouring);
    void setColouring(const Colouring& colouring);
    /// Hatches the rest of the tensor.
    void setUnpadded(std::optional<Unpadded> part) { unpadded_ = std::move(part); }
    /// Draws a line between components, and hatches their padding.
    void setComponents(ComponentLayout components) { components_ = std::move(components); }
    const HeatmapPicture& heatmapPicture() const { return picture_; }
    const Colouring& colouring() const { return colouring_; }
    bool printsValues() const;

Q_SIGNALS:
    void viewChanged();
    void cursorMoved();

protected:
    void applyTheme() override;
    void spaceTicks() override;
    void resizeEvent(QResizeEvent* event) override;
    void wheelEvent(QWheelEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    void mouseMoveEvent(QMouseEvent* event) override;
    void mouseReleaseEvent(QMouseEvent* event) override;
    void mouseDoubleClickEvent(QMouseEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;

private:
    struct Layer {
        std::shared_ptr<const Heatmap> map;
        QImage image;
    };

    /// In entries, where entry 0 runs from 0 to 1.
    QRectF view() const;
    void setView(QRectF wanted);
    void zoom(double factor, QPointF about);
    void moveCursor(Spot spot);
    QPointF entryAt(QPointF pixel) const;
    QRectF pixelsOf(Spot first, MatrixSize size) const;
    QString describe(Spot spot) const;

    // In heatmap_drawing.cpp.
    void setUpAxes();
    void showColourScale();
    void drawCells(QPainter& painter) const;
    void drawKernelLines(QPainter& painter) const;
    void drawPadding(QPainter& painter) const;
    QRegion paddingOfComponents() const;
    void drawBoundaries(QPainter& painter) const;
    void drawValues(QPainter& painter) const;
    void drawMarks(QPainter& painter) const;

    Sheet sheet_ = Sheet::flattened({});
    MatrixSize size_{1, 1};
    HeatmapPicture picture_;
    Colouring colouring_;
    Layer front_;
    Layer backdrop_; ///< The last picture of the whole, which fills in while zooming out
    std::optional<Spot> cursor_;
    std::optional<Unpadded> unpadded_;
    ComponentLayout components_;
    QPointF pressedAt_;
    QRectF viewWhenPressed_;
    QCPColorScale* scale_;
};

} // namespace ws
