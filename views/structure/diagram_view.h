#pragma once

#include "common/offers.h"
#include "study/diagram/diagram.h"

#include <QAbstractScrollArea>

namespace ws {

/// Shows a diagram, which can be scrolled, dragged and zoomed, and pointed at by mouse or keys.
class DiagramView : public QAbstractScrollArea, public OffersText {
    Q_OBJECT

public:
    DiagramView();

    /// The zoom and the place stay.
    void setDiagram(DiagramPtr diagram);
    const DiagramPtr& diagram() const { return diagram_; }
    /// What a diagram should be laid out for.
    int roomForDiagram() const;

    double scale() const;
    void zoom(double factor);
    /// Shows all of it, or as much as is legible.
    void fit();
    QPointF pixelOf(QPointF place) const;

    void copy() override;

Q_SIGNALS:
    void resized();
    void spotOpened(const ws::DiagramSpot& spot);
    void menuWanted(const ws::DiagramSpot& spot, QPoint globalPlace);

protected:
    void paintEvent(QPaintEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;
    void wheelEvent(QWheelEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    void mouseMoveEvent(QMouseEvent* event) override;
    void mouseReleaseEvent(QMouseEvent* event) override;
    void contextMenuEvent(QContextMenuEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;

private:
    QPointF origin() const;
    double scaleToFit() const;
    void zoomAround(double factor, QPointF pixel);
    void setScrollRanges();
    std::optional<DiagramSpot> spotUnder(QPointF pixel) const;
    void pointAt(const std::optional<DiagramSpot>& spot);
    void step(int blocks);
    void activate(const DiagramSpot& spot, QPointF pixel);

    DiagramPtr diagram_;
    std::optional<double> scale_; ///< Empty until a person zooms
    std::optional<DiagramSpot> pointed_;
    std::optional<QPoint> pressed_;
    bool isDragging_ = false;
};

} // namespace ws
