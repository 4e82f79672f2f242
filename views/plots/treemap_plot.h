#pragma once

#include "analysis/pictures/treemap.h"
#include "common/offers.h"
#include "plots/plot.h"

namespace ws {

/// A model's modules as nested boxes. A click on a tensor chooses it, and one on a module's name opens that module.
class TreemapPlot : public Plot, public OffersText {
    Q_OBJECT

public:
    /// What the colours mean: named swatches, or else a scale between two values.
    struct Key {
        std::vector<std::pair<QString, QColor>> swatches;
        QString low{};
        QString high{};
    };

    struct Paint {
        std::function<QColor(size_t node)> colourOf;
        std::function<QString(size_t weight)> describe;
        Key key;
    };

    TreemapPlot();

    void setTree(std::shared_ptr<const ModuleTree> tree, std::shared_ptr<const std::vector<int64_t>> sizes,
                 bool inBytes);
    void setPaint(Paint paint);
    void setRoot(size_t node);
    size_t root() const { return root_; }
    void goUp();
    /// The module's or tensor's whole name.
    QString nameOf(size_t node) const;
    const std::vector<TreemapTile>& tiles() const { return tiles_; }

    void copy() override;

Q_SIGNALS:
    void weightChosen(size_t weight);
    void rootChanged();

protected:
    void mouseMoveEvent(QMouseEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;

private:
    void layOut();
    void drawTiles(QPainter& painter) const;
    void drawKey(QPainter& painter) const;
    QString labelOf(size_t node) const;
    std::optional<size_t> tileAt(QPointF pixel) const;
    void pointAt(std::optional<size_t> tile);
    void openPointed();

    std::shared_ptr<const ModuleTree> tree_;
    std::shared_ptr<const std::vector<int64_t>> sizes_;
    bool inBytes_ = false;
    size_t root_ = 0;
    Paint paint_;
    std::vector<TreemapTile> tiles_;
    std::optional<size_t> pointed_;
};

} // namespace ws
