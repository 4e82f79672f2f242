#pragma once

#include "document/document.h"

#include <QWidget>

class QLabel;
class QPushButton;

namespace ws {

class AmountRow;
class Banner;
class Figure;
class Picker;
class RankingPlot;

/// The recipe's first narrowing step: what it would remove, what that saves, and what it costs.
class PrunePage : public QWidget {
    Q_OBJECT

public:
    explicit PrunePage(Document& document);

    bool isSettled() const { return !ranker_.isBusy() && !counter_.isBusy() && !measurer_.isBusy(); }

Q_SIGNALS:
    void recipeWanted();

protected:
    void showEvent(QShowEvent* event) override;

private:
    /// Past the last step if there is none.
    size_t position() const;
    const NarrowStep* step() const;
    void changeStep(const std::function<void(NarrowStep&)>& modify, quint64 gesture = 0);
    void chooseByHand(const std::string& unit, bool goes);
    void startOrStop();
    void offerMethods();
    void showControls();
    void rank();
    void count();
    void measure();

    Document& document_;
    std::optional<std::pair<ModelPtr, Recipe>> ranked_; ///< What the plot is of, or will be
    Worker ranker_;
    Worker counter_;
    Worker measurer_;
    Picker* method_;
    AmountRow* amount_;
    QPushButton* start_;
    Figure* parameters_;
    Figure* size_;
    Figure* operations_;
    Figure* estimate_;
    QLabel* measured_;
    Banner* warning_;
    Banner* error_;
    RankingPlot* plot_;
};

} // namespace ws
