#pragma once

#include "document/document.h"

#include <QWidget>

namespace ws {

class LinePlot;

/// Error against amount for the recipe's last pruning step. A click sets the amount.
class CurvePane : public QWidget {
public:
    explicit CurvePane(Document& document);

    bool isSettled() const { return !worker_.isBusy(); }

private:
    void refresh();

    Document& document_;
    Worker worker_;
    Recipe drawnFor_;
    ModelPtr drawnModel_;
    LinePlot* plot_;
};

} // namespace ws
