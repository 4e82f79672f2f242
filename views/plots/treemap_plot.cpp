#include "plots/treemap_plot.h"

#include "common/colour_map.h"
#include "common/theme.h"
#include "common/widgets.h"

#include <qcustomplot.h>

namespace ws {
namespace {

constexpr int keyHeight = 24;

QRectF rectOf(const Box& box) {
    return {box.x, box.y, box.width, box.height};
}

bool isTarget(const TreemapTile& tile) {
    return !tile.isOpen || tile.hasTitle;
}

} // namespace

TreemapPlot::TreemapPlot()
    : Plot("treemap", "Treemap", "Click a tensor to see it, or a module's name to open the module.") {
    plot_->xAxis->setVisible(false);
    plot_->yAxis->setVisible(false);
    plot_->axisRect()->setAutoMargins(QCP::msNone);
    plot_->axisRect()->setMargins({});
    setCursor(Qt::PointingHandCursor);
    addDrawing("main", [this](QPainter& painter) {
        painter.setFont(smallFont());
        drawTiles(painter);
        drawKey(painter);
    });
    addDrawing("overlay", [this](QPainter& painter) {
        if (pointed_) {
            painter.setPen(QPen(theme::colours().text, 2, Qt::SolidLine, Qt::SquareCap, Qt::MiterJoin));
            painter.drawRect(rectOf(tiles_[*pointed_].box).adjusted(1, 1, -1, -1));
        }
    });
}

void TreemapPlot::setTree(std::shared_ptr<const ModuleTree> tree, std::shared_ptr<const std::vector<int64_t>> sizes,
                          bool inBytes) {
    const bool isSameTree = tree == tree_;
    tree_ = std::move(tree);
    sizes_ = std::move(sizes);
    inBytes_ = inBytes;
    paint_ = isSameTree ? paint_ : Paint();
    setRoot(isSameTree ? root_ : 0);
}

void TreemapPlot::setPaint(Paint paint) {
    paint_ = std::move(paint);
    redraw();
}

void TreemapPlot::setRoot(size_t node) {
    root_ = node;
    layOut();
    Q_EMIT rootChanged();
}

void TreemapPlot::goUp() {
    setRoot(tree_ ? tree_->nodes[root_].parent : 0);
}

void TreemapPlot::layOut() {
    pointed_.reset();
    tiles_.clear();
    if (tree_) {
        tiles_ = layOutTreemap(*tree_, *sizes_, root_,
                               {0, 0, static_cast<double>(width()), static_cast<double>(height() - keyHeight)});
        setNotice((*sizes_)[root_] > 0 ? "" : inBytes_ ? "Nothing is stored here." : "There are no parameters here.");
    } else {
        setNotice(" ");
    }
    redraw();
}

QString TreemapPlot::nameOf(size_t node) const {
    return shown(tree_->nameOf(node));
}

QString TreemapPlot::labelOf(size_t node) const {
    const ModuleTree::Node& own = tree_->nodes[node];
    const std::string& above = tree_->nodes[own.parent].label;
    // A label such as "weight" or "3" is ambiguous without its parent's name.
    if (own.parent != 0 && own.label == "weight") {
        return shown(above);
    }
    const std::string label = own.label.ends_with(".weight") ? moduleOf(own.label) : own.label;
    const std::string start = label.substr(0, label.find('.'));
    return shown(own.parent != 0 && parseSize(start) ? fmt::format("{}.{}", lastPart(above), start) : label);
}

void TreemapPlot::drawTiles(QPainter& painter) const {
    const auto write = [&](const QRectF& box, size_t node, const QColor& ink) {
        constexpr int fewestCharacters = 4;
        const QString label = labelOf(node);
        // Eliding keeps a block's number at the end of its name, and the start of a tensor's name.
        const QString text = painter.fontMetrics().elidedText(
            label, tree_->nodes[node].weight ? Qt::ElideRight : Qt::ElideLeft, qFloor(box.width()) - 7);
        if (text == label || text.size() > fewestCharacters) {
            painter.setPen(ink);
            painter.drawText(QRectF(box.x() + 4, box.y(), box.width() - 4, treemapTitleHeight), Qt::AlignVCenter, text);
        }
    };
    for (const TreemapTile& tile : tiles_) {
        const double gap = std::min(tile.box.width, tile.box.height) >= 4 ? 1 : 0;
        const QRectF box = rectOf(tile.box).adjusted(0, 0, -gap, -gap);
        if (tile.hasTitle) {
            QColor veil = theme::colours().text;
            veil.setAlpha(14);
            painter.fillRect(box, veil);
            write(box, tile.node, theme::colours().muted);
        } else if (!tile.isOpen) {
            const QColor colour = paint_.colourOf ? paint_.colourOf(tile.node) : theme::colours().edge;
            painter.fillRect(box, colour);
            if (box.width() >= 28 && box.height() >= treemapTitleHeight) {
                write(box, tile.node, textColourOn(colour.rgb()));
            }
        }
    }
}

void TreemapPlot::drawKey(QPainter& painter) const {
    const double middle = height() - keyHeight / 2.0 + 2;
    double x = 0;
    const auto write = [&](const QString& text, double gap) {
        painter.setPen(theme::colours().muted);
        painter.drawText(QRectF(x, middle - 8, width(), 16), Qt::AlignVCenter, text);
        x += painter.fontMetrics().horizontalAdvance(text) + gap;
    };
    if (!paint_.key.low.isEmpty()) {
        write(paint_.key.low, 6);
        constexpr int length = 120;
        for (int step = 0; step < length; ++step, ++x) {
            painter.fillRect(QRectF(x, middle - 4, 1.5, 8), QColor(sequentialColour(step / (length - 1.0))));
        }
        x += 6;
        write(paint_.key.high, 16);
    }
    for (const auto& [name, colour] : paint_.key.swatches) {
        painter.fillRect(QRectF(x, middle - 4, 9, 9), colour);
        x += 13;
        write(name, 14);
    }
}

std::optional<size_t> TreemapPlot::tileAt(QPointF pixel) const {
    for (size_t tile = tiles_.size(); tile-- > 0;) {
        if (isTarget(tiles_[tile]) && tiles_[tile].box.contains(pixel.x(), pixel.y())) {
            return tile;
        }
    }
    return std::nullopt;
}

void TreemapPlot::pointAt(std::optional<size_t> tile) {
    pointed_ = tile;
    QStringList facts;
    if (tile) {
        const size_t node = tiles_[*tile].node;
        const int64_t size = (*sizes_)[node];
        facts = {nameOf(node), shown(fmt::format("{} ({})", inBytes_ ? formatBytes(size) : countOf(size, "parameter"),
                                                 formatPercent(size, (*sizes_)[0])))};
        if (const std::optional<size_t> weight = tree_->nodes[node].weight; weight && paint_.describe) {
            facts.append(paint_.describe(*weight));
        }
    }
    announce(facts.join("  ·  "));
    redrawOverlay();
}

void TreemapPlot::openPointed() {
    if (!pointed_) {
        return;
    }
    const size_t node = tiles_[*pointed_].node;
    if (const std::optional<size_t> weight = tree_->nodes[node].weight) {
        Q_EMIT weightChosen(*weight);
    } else {
        setRoot(node);
    }
}

void TreemapPlot::copy() {
    if (pointed_) {
        QGuiApplication::clipboard()->setText(nameOf(tiles_[*pointed_].node));
    }
}

void TreemapPlot::mouseMoveEvent(QMouseEvent* event) {
    pointAt(tileAt(event->position()));
}

void TreemapPlot::mousePressEvent(QMouseEvent* event) {
    pointAt(tileAt(event->position()));
    if (event->button() == Qt::LeftButton) {
        openPointed();
    }
}

void TreemapPlot::keyPressEvent(QKeyEvent* event) {
    const int key = event->key();
    if (key == Qt::Key_Return || key == Qt::Key_Enter) {
        openPointed();
    } else if (key == Qt::Key_Backspace) {
        goUp();
    } else if (key >= Qt::Key_Left && key <= Qt::Key_Down && !tiles_.empty()) {
        const size_t step = key == Qt::Key_Right || key == Qt::Key_Down ? 1 : tiles_.size() - 1;
        size_t tile = (pointed_.value_or(tiles_.size() - 1) + step) % tiles_.size();
        for (size_t tried = 0; tried < tiles_.size() && !isTarget(tiles_[tile]); ++tried) {
            tile = (tile + step) % tiles_.size();
        }
        pointAt(tile);
    } else {
        event->ignore();
    }
}

void TreemapPlot::resizeEvent(QResizeEvent* event) {
    layOut();
    Plot::resizeEvent(event);
}

} // namespace ws
