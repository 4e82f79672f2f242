#include "structure/diagram_view.h"

#include "common/theme.h"
#include "common/widgets.h"
#include "structure/drawing_painter.h"

#include <QApplication>
#include <QClipboard>
#include <QScrollBar>
#include <QWheelEvent>

namespace ws {
namespace {

constexpr double leastScale = 0.1;
constexpr double mostScale = 12;
constexpr double zoomStep = 1.2;

} // namespace

DiagramView::DiagramView() {
    setObjectName("structureView");
    setAccessibleName("The structure of the model");
    setFrameShape(NoFrame);
    setFocusPolicy(Qt::StrongFocus);
    viewport()->setObjectName("structureCanvas");
    viewport()->setMouseTracking(true);
    viewport()->setStatusTip(
        "Click a module to see its tensor, or right-click to limit a step to it. Ctrl and the wheel zoom.");
    horizontalScrollBar()->setSingleStep(24);
    verticalScrollBar()->setSingleStep(24);
}

void DiagramView::setDiagram(DiagramPtr diagram) {
    // The spot refers to the structure, which a new colouring keeps.
    if (!diagram || !diagram_ || &diagram->structure() != &diagram_->structure() ||
        diagram->drawing().width != diagram_->drawing().width ||
        diagram->drawing().height != diagram_->drawing().height) {
        pointed_.reset();
    }
    diagram_ = std::move(diagram);
    setScrollRanges();
}

int DiagramView::roomForDiagram() const {
    return width() - verticalScrollBar()->sizeHint().width();
}

double DiagramView::scaleToFit() const {
    const VectorDrawing& drawing = diagram_->drawing();
    return std::min(roomForDiagram() / drawing.width, height() / drawing.height);
}

double DiagramView::scale() const {
    if (scale_ || !diagram_) {
        return scale_.value_or(1);
    }
    // A diagram that nearly fits is shrunk, and a long one scrolls.
    constexpr double leastLegible = 0.85;
    return scaleToFit() >= leastLegible ? std::min(scaleToFit(), 1.0) : 1;
}

QPointF DiagramView::origin() const {
    const double spare = diagram_ ? std::floor((viewport()->width() - diagram_->drawing().width * scale()) / 2) : 0;
    return {std::max(spare, 0.0) - horizontalScrollBar()->value(), static_cast<double>(-verticalScrollBar()->value())};
}

QPointF DiagramView::pixelOf(QPointF place) const {
    return origin() + place * scale();
}

void DiagramView::setScrollRanges() {
    const QSizeF size = diagram_ ? QSizeF(diagram_->drawing().width, diagram_->drawing().height) * scale() : QSizeF();
    horizontalScrollBar()->setPageStep(viewport()->width());
    verticalScrollBar()->setPageStep(viewport()->height());
    horizontalScrollBar()->setRange(0, std::max(qFloor(size.width()) - viewport()->width(), 0));
    verticalScrollBar()->setRange(0, std::max(qFloor(size.height()) - viewport()->height(), 0));
    viewport()->update();
}

void DiagramView::zoomAround(double factor, QPointF pixel) {
    const QPointF place = (pixel - origin()) / scale();
    scale_ = std::clamp(scale() * factor, leastScale, mostScale);
    setScrollRanges();
    const QPoint scrolled = (place * scale() - pixel).toPoint();
    horizontalScrollBar()->setValue(scrolled.x());
    verticalScrollBar()->setValue(scrolled.y());
}

void DiagramView::zoom(double factor) {
    zoomAround(factor, viewport()->rect().center());
}

void DiagramView::fit() {
    // A second time goes back to the first view.
    const double whole = diagram_ ? std::clamp(scaleToFit(), leastScale, 1.0) : 1;
    scale_ = scale_ == whole ? std::nullopt : std::optional(whole);
    setScrollRanges();
}

void DiagramView::paintEvent(QPaintEvent* event) {
    QPainter painter(viewport());
    painter.fillRect(event->rect(), theme::colours().window);
    if (!diagram_) {
        return;
    }
    painter.translate(origin());
    painter.scale(scale(), scale());
    paintDrawing(painter, diagram_->drawing(), painter.transform().inverted().mapRect(QRectF(event->rect())));
    if (pointed_) {
        painter.setPen(
            QPen(pointed_->kind == DiagramSpot::Kind::Block ? theme::colours().accent : theme::colours().text,
                 1.5 / scale()));
        painter.setBrush(Qt::NoBrush);
        const double radius = pointed_->kind == DiagramSpot::Kind::Block ? 5 : 0;
        painter.drawRoundedRect(rectOf(pointed_->box), radius, radius);
    }
}

void DiagramView::resizeEvent(QResizeEvent* /*event*/) {
    setScrollRanges();
    Q_EMIT resized();
}

void DiagramView::wheelEvent(QWheelEvent* event) {
    if (event->modifiers().testFlag(Qt::ControlModifier)) {
        zoomAround(std::pow(zoomStep, event->angleDelta().y() / 120.0), event->position());
    } else {
        QAbstractScrollArea::wheelEvent(event);
    }
}

std::optional<DiagramSpot> DiagramView::spotUnder(QPointF pixel) const {
    const QPointF place = (pixel - origin()) / scale();
    return diagram_ ? diagram_->spotAt(place.x(), place.y()) : std::nullopt;
}

void DiagramView::pointAt(const std::optional<DiagramSpot>& spot) {
    const auto identityOf = [](const std::optional<DiagramSpot>& each) {
        return each ? std::optional(std::tuple(each->kind, each->block, each->cell)) : std::nullopt;
    };
    if (identityOf(std::exchange(pointed_, spot)) == identityOf(spot)) {
        return;
    }
    const QString text = spot ? shown(diagram_->describe(*spot)) : QString();
    viewport()->setCursor(spot ? Qt::PointingHandCursor : Qt::ArrowCursor);
    setAccessibleDescription(text);
    QStatusTipEvent tip(spot ? text : viewport()->statusTip());
    QApplication::sendEvent(this, &tip);
    viewport()->update();
}

void DiagramView::activate(const DiagramSpot& spot, QPointF pixel) {
    if (spot.hasTensor()) {
        Q_EMIT spotOpened(spot);
    } else {
        Q_EMIT menuWanted(spot, viewport()->mapToGlobal(pixel.toPoint()));
    }
}

void DiagramView::mousePressEvent(QMouseEvent* event) {
    pressed_ = event->button() == Qt::LeftButton ? std::optional(event->pos()) : std::nullopt;
    isDragging_ = false;
}

void DiagramView::mouseMoveEvent(QMouseEvent* event) {
    if (!pressed_) {
        pointAt(spotUnder(event->position()));
        return;
    }
    const QPoint moved = event->pos() - *pressed_;
    isDragging_ = isDragging_ || moved.manhattanLength() >= QApplication::startDragDistance();
    if (isDragging_) {
        horizontalScrollBar()->setValue(horizontalScrollBar()->value() - moved.x());
        verticalScrollBar()->setValue(verticalScrollBar()->value() - moved.y());
        pressed_ = event->pos();
    }
}

void DiagramView::mouseReleaseEvent(QMouseEvent* event) {
    const bool isClick = std::exchange(pressed_, std::nullopt) && !isDragging_;
    if (const std::optional<DiagramSpot> spot = spotUnder(event->position()); spot && isClick) {
        pointAt(spot);
        activate(*spot, event->position());
    }
}

void DiagramView::contextMenuEvent(QContextMenuEvent* event) {
    const bool isByKey = event->reason() == QContextMenuEvent::Keyboard;
    if (const std::optional<DiagramSpot> spot = isByKey ? pointed_ : spotUnder(event->pos())) {
        Q_EMIT menuWanted(*spot, isByKey ? viewport()->mapToGlobal(pixelOf(rectOf(spot->box).topLeft()).toPoint())
                                         : event->globalPos());
    }
}

void DiagramView::step(int blocks) {
    if (!diagram_ || diagram_->blocks().empty()) {
        return;
    }
    const std::vector<DiagramSpot>& all = diagram_->blocks();
    const auto now = pointed_ ? std::ranges::find(all, pointed_->block, &DiagramSpot::block) - all.begin() + blocks : 0;
    const DiagramSpot& next = all[static_cast<size_t>(std::clamp<ptrdiff_t>(now, 0, std::ssize(all) - 1))];
    const QPoint corner = pixelOf(rectOf(next.box).topLeft()).toPoint();
    if (!viewport()->rect().adjusted(0, 0, -80, -80).contains(corner)) {
        horizontalScrollBar()->setValue(horizontalScrollBar()->value() + corner.x() - viewport()->width() / 3);
        verticalScrollBar()->setValue(verticalScrollBar()->value() + corner.y() - viewport()->height() / 3);
    }
    pointAt(next);
}

void DiagramView::keyPressEvent(QKeyEvent* event) {
    switch (event->key()) {
    case Qt::Key_Plus:
    case Qt::Key_Equal:
        zoom(zoomStep);
        break;
    case Qt::Key_Minus:
        zoom(1 / zoomStep);
        break;
    case Qt::Key_Home:
        fit();
        break;
    case Qt::Key_Right:
    case Qt::Key_Down:
        step(1);
        break;
    case Qt::Key_Left:
    case Qt::Key_Up:
        step(-1);
        break;
    case Qt::Key_Return:
    case Qt::Key_Enter:
        if (const std::optional<DiagramSpot> spot = pointed_) {
            activate(*spot, pixelOf(rectOf(spot->box).topLeft()));
        }
        break;
    default:
        QAbstractScrollArea::keyPressEvent(event);
    }
}

void DiagramView::copy() {
    if (pointed_) {
        QGuiApplication::clipboard()->setText(QString::fromStdString(asUtf8(diagram_->nameOf(*pointed_))));
    }
}

} // namespace ws
