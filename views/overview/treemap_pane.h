#pragma once

#include "document/document.h"

#include <QWidget>

namespace ws {

class Picker;
class TreemapPlot;

/// The treemap under its choices of area and colour.
class TreemapPane : public QWidget {
    Q_OBJECT

public:
    explicit TreemapPane(Document& document);

    bool isSettled() const { return !sizer_.isBusy() && !painter_.isBusy(); }

Q_SIGNALS:
    void weightChosen(size_t weight);

protected:
    void showEvent(QShowEvent* event) override;

private:
    void measureAreas();
    void paint();

    Document& document_;
    Worker sizer_;
    Worker painter_;
    Picker* area_;
    Picker* colour_;
    TreemapPlot* plot_;
};

} // namespace ws
