#pragma once

#include "plots/plot.h"
#include "study/pruning_choice.h"

namespace ws {

/// A row for each layer, with its units from the least important to the most. Those that go have their own colour.
class RankingPlot : public Plot {
    Q_OBJECT

public:
    RankingPlot();

    /// `byHand` has the names of the units to mark. `ranked` may be null.
    void setRanking(std::shared_ptr<const RankedModel> ranked, std::set<std::string> byHand);
    QRectF boxOf(size_t row, size_t rank) const;

Q_SIGNALS:
    void unitChosen(const std::string& name, bool goes);

protected:
    void applyTheme() override;
    void spaceTicks() override;
    void mouseMoveEvent(QMouseEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    void leaveEvent(QEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;

private:
    struct Place {
        size_t row;
        size_t rank;
    };

    std::optional<Place> placeAt(QPointF pixel) const;
    void pointAt(std::optional<Place> place);
    void choosePointed();
    void paintImage();
    void draw(QPainter& painter) const;

    std::shared_ptr<const RankedModel> ranked_;
    std::vector<std::vector<size_t>> orders_; ///< Of each row's units
    std::vector<Place> marks_;
    std::optional<Place> pointed_;
    QImage image_;
};

} // namespace ws
