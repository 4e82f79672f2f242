#pragma once

#include "analysis/heatmap.h"
#include "analysis/portrait.h"
#include "document/document.h"

#include <QImage>
#include <QTimer>
#include <QWidget>

class QLabel;
class QPushButton;

namespace ws {

class Banner;
class Figure;
class HeatmapPlot;
class HistogramPlot;
class SpectrumPane;

/// One weight as the recipe leaves it: its figures, heatmap, histogram and singular values.
class TensorView : public QWidget {
    Q_OBJECT

public:
    /// All that one job computes, so that the plots never show different states.
    struct Content {
        Portrait portrait;
        std::shared_ptr<const Heatmap> map;
        QImage image;
        std::optional<Change> change; ///< Where the edited values are shown
    };

    explicit TensorView(Document& document);

    void showWeight(size_t index);

    /// Empty until the first picture of the chosen weight arrives.
    const std::optional<Content>& content() const { return content_; }
    bool isSettled() const { return !painter_.isBusy() && !repaint_.isActive(); }

private:
    QLayout* makeFigures();
    QWidget* makeHeatmapPane();
    QWidget* makeLowerPane();
    void refresh();
    void compute();
    void present(std::optional<Content> content);

    Document& document_;
    std::optional<size_t> index_;
    std::optional<Content> content_;
    Worker painter_;
    QTimer repaint_;
    QLabel* title_;
    QLabel* subtitle_;
    QPushButton* showEdited_;
    QPushButton* showOriginal_;
    Banner* error_;
    std::array<Figure*, 6> figures_{};
    HeatmapPlot* heatmap_;
    HistogramPlot* histogram_;

    SpectrumPane* spectrum_;
};

} // namespace ws
