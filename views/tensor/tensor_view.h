#pragma once

#include "common/offers.h"
#include "common/worker.h"
#include "plots/heatmap_plot.h"

#include <QTimer>

class QLabel;
class QLineEdit;
class QPushButton;

namespace ws {

class Banner;
class Figure;
class HistogramPlot;
class ProfilePane;
class SheetPicker;

/// One tensor, or one before and after a change: its figures, heatmap, histogram, norms and singular values.
class TensorView : public QWidget, public OffersTensor, public OffersText {
    Q_OBJECT

public:
    enum class Side : uint8_t { Before, After, Difference };

    struct Subject {
        QString name;
        QString subtitle;
        TensorPtr after;        ///< If null, only the message is shown
        TensorPtr before{};     ///< Null where there is nothing to compare with
        TensorPtr difference{}; ///< Null where `before` is
        std::function<double(Job&)> rmse{};
        bool isConvolution = false;
        std::optional<Unpadded> unpadded{};
        ComponentLayout components{}; ///< Of `after`
        /// Reading `after` may run the model for minutes, so a newer subject does not wait for its picture.
        bool runsModel = false;
        std::function<Levels(Job&)> levels{};
        /// Makes the histogram show the values and their levels, also while the heatmap shows the difference.
        bool alwaysShowsLevels = false;
    };

    TensorView(Workspace& workspace, Side firstSide);

    /// Another tensor starts afresh. The same one with new values keeps its zoom, and its picture until the next.
    void setSubject(Subject subject, bool isAnotherTensor);
    void goTo(const Shape& index);
    void focusGoTo();

    /// Empty until the first exact picture arrives. After that it may be an estimate for a moment.
    const std::optional<TensorContent>& content() const { return content_; }
    bool isSettled() const;

    TensorPtr shownTensor() const override;
    QString shownName() const override;
    void copy() override;

protected:
    void showEvent(QShowEvent* event) override;

private:
    QLayout* makeFigures();
    QWidget* makeHeatmapPane();
    QWidget* makeLowerPane();
    Side side() const;
    void refresh(bool startsAfresh);
    void compute();
    void presentEstimate(TensorContent estimate);
    void present(std::optional<TensorContent> content);
    Colouring colouring(Interval automatic) const;
    void recolour();
    void placeHandles();
    void readCursor();

    Subject subject_;
    Sheet sheet_ = Sheet::flattened({});
    std::optional<TensorContent> content_;
    std::optional<Interval> chosenRange_;
    bool wantsSketch_ = false;
    bool wantsEstimate_ = false;
    bool isRefining_ = false; ///< The last request was slow, and an estimate must not wait for it
    QString cursorValue_;
    Worker painter_;
    Worker picker_;
    QTimer repaint_;
    QTimer refine_; ///< Starts the exact computation once the values stop changing
    QLabel* title_;
    QLabel* subtitle_;
    std::array<QPushButton*, 3> sides_;
    QPushButton* showZeros_;
    QLabel* readout_;
    QLineEdit* goTo_;
    Banner* error_;
    std::array<Figure*, 6> figures_{};
    SheetPicker* sheetPicker_;
    HeatmapPlot* heatmap_;
    HistogramPlot* histogram_;
    ProfilePane* profile_;
};

} // namespace ws
