#pragma once

#include "document/document.h"

#include <QWidget>

namespace ws {

class DepthPane;
class TreemapPane;

/// The whole model at a glance: its architecture, where its weights are, and how they change with depth.
class OverviewPage : public QWidget {
    Q_OBJECT

public:
    explicit OverviewPage(Document& document);

    bool isSettled() const;

Q_SIGNALS:
    void weightChosen(size_t weight);

protected:
    void resizeEvent(QResizeEvent* event) override;

private:
    void layOutFacts();

    Worker describer_;
    QWidget* facts_;
    TreemapPane* treemap_;
    DepthPane* depth_;
};

} // namespace ws
