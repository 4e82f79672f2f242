#pragma once

#include "document/document.h"
#include "study/tradeoff.h"

#include <QWidget>

class QLabel;
class QPushButton;

namespace ws {

class Banner;
class Picker;
class ScatterPlot;

/// Size against error for every type, with the recipe's other steps. Estimates come first, and are refined while the
/// pane is in sight.
class TradeoffPane : public QWidget {
    Q_OBJECT

public:
    explicit TradeoffPane(Document& document);

    bool isSettled() const { return !worker_.isBusy(); }

Q_SIGNALS:
    void typeChosen();

protected:
    void showEvent(QShowEvent* event) override;
    void hideEvent(QHideEvent* event) override;

private:
    struct Entry {
        const QuantizationType* type;
        Recipe recipe{};
        std::optional<Cost> cost{};
    };

    bool isShown(const Entry& entry) const;
    void forgetStaleCosts();
    void computeNext();
    void present();
    void presentRefusals();
    void choose(const QString& label);

    Document& document_;
    ModelPtr model_;
    std::vector<Entry> entries_;
    Worker worker_;
    Picker* runtime_;
    ScatterPlot* plot_;
    QLabel* progress_;
    QPushButton* pause_;
    Banner* refusals_;
    bool isPaused_ = false;
};

} // namespace ws
