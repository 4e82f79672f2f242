#include "tensor/tensor_view.h"

#include "base/text.h"
#include "common/progress_strip.h"
#include "common/splitter.h"
#include "common/widgets.h"
#include "edit/prune/estimate.h"
#include "edit/prune/pruned_content.h"
#include "plots/histogram_plot.h"
#include "plots/line_plot.h"
#include "tensor/profile_pane.h"
#include "tensor/sheet_picker.h"

#include <QCheckBox>
#include <QClipboard>
#include <QGuiApplication>
#include <QLineEdit>
#include <QStackedLayout>

namespace ws {
namespace {

QStringList figureTexts(const TensorContent& content) {
    const Statistics& values = content.summary.statistics;
    const auto moment = [&](double value) { return values.finite > 0 ? QString::number(value, 'g', 4) : QString("–"); };
    return {moment(values.min),
            moment(values.max),
            moment(values.mean),
            moment(values.deviation),
            shown(formatPercent(values.zeros, values.elements())),
            content.rmse ? QString::number(*content.rmse, 'g', 4) : QString("–")};
}

QString caveatFor(const TensorPtr& tensor) {
    const DType dtype = tensor ? tensor->dtype() : DType::F32;
    return dtype == DType::C64 || dtype == DType::C128 ? "  ·  figures and plots show magnitudes"
           : bytesOf(dtype) > 4                        ? "  ·  plots have only float32's range and precision"
                                                       : "";
}

} // namespace

TensorView::TensorView(Workspace& workspace, Side firstSide)
    : painter_(workspace, Priority::Interactive), picker_(workspace, Priority::Interactive),
      title_(new ElidedLabel("title")), subtitle_(new ElidedLabel("muted")),
      sides_{makeButton("Before", "showBefore", "quiet"), makeButton("After", "showAfter", "quiet"),
             makeButton("Difference", "showDifference", "quiet")},
      showZeros_(makeButton("Pruned", "showZeros", "quiet")), readout_(new ElidedLabel("")),
      goTo_(makeSearchBox("goTo", "Go to an entry", "Go to…")), error_(new Banner("error", "tensorError")),
      sheetPicker_(new SheetPicker), heatmap_(new HeatmapPlot), histogram_(new HistogramPlot),
      profile_(new ProfilePane(workspace)) {
    title_->setObjectName("tensorTitle");
    QHBoxLayout* header = makeRow({makeColumn({title_, subtitle_}, 2), makeSwitch({sides_[0], sides_[1], sides_[2]})});
    header->setStretch(0, 1);
    sides_[static_cast<size_t>(firstSide)]->setChecked(true);
    auto* plots = new Splitter(Qt::Vertical, "tensorPlots", {{makeHeatmapPane(), 420}, {makeLowerPane(), 250}});
    QVBoxLayout* column =
        makeColumn({new ProgressStrip(painter_, false), header, makeFigures(), error_, plots}, 7, {18, 0, 18, 4});
    column->setStretchFactor(plots, 1);
    setLayout(column);

    // A request waits for pending events, so that several are merged into one.
    repaint_.setSingleShot(true);
    repaint_.setInterval(0);
    connect(&repaint_, &QTimer::timeout, this, &TensorView::compute);
    refine_.setSingleShot(true);
    refine_.setInterval(120);
    connect(&refine_, &QTimer::timeout, this, &TensorView::compute);
    connect(heatmap_, &HeatmapPlot::viewChanged, &repaint_, qOverload<>(&QTimer::start));
    connect(heatmap_, &HeatmapPlot::cursorMoved, this, &TensorView::readCursor);
    connect(sheetPicker_, &SheetPicker::changed, this, [this] { refresh(false); });
    for (QPushButton* button : sides_) {
        connect(button, &QPushButton::clicked, this, [this] {
            chosenRange_.reset();
            refresh(false);
        });
    }
    connect(&painter_, &Worker::failed, this, [this](const QString& message) {
        present(std::nullopt);
        heatmap_->setNotice(" ");
        error_->setMessage(message);
    });
    setSubject({}, true);
}

QLayout* TensorView::makeFigures() {
    figures_ = {new Figure("Min", "tensorMin"),     new Figure("Max", "tensorMax"),
                new Figure("Mean", "tensorMean"),   new Figure("Std", "tensorStd"),
                new Figure("Zeros", "tensorZeros"), new Figure("RMS error", "tensorRmse")};
    QHBoxLayout* row = makeRow({}, 8);
    for (Figure* figure : figures_) {
        row->addWidget(figure, 1);
    }
    return row;
}

QWidget* TensorView::makeHeatmapPane() {
    QPushButton* fit = makeButton("Fit", "fitHeatmap", "quiet");
    fit->setToolTip("Show the whole matrix");
    showZeros_->setToolTip("Colour each cell by the fraction of its entries that are zero");
    readout_->setObjectName("heatmapReadout");
    readout_->setAlignment(Qt::AlignRight | Qt::AlignVCenter);
    goTo_->setFixedWidth(110);
    goTo_->setClearButtonEnabled(false);
    goTo_->setToolTip("An index such as 12, 40");
    QHBoxLayout* header = makeRow(
        {makeSwitch({makeButton("Values", "showValues", "quiet"), showZeros_}), sheetPicker_, readout_, goTo_, fit}, 6);
    header->setStretch(2, 1);
    auto* pane = new QWidget;
    pane->setLayout(makeColumn({header, sheetPicker_->sliceRow(), heatmap_}, 3));
    connect(fit, &QPushButton::clicked, heatmap_, &HeatmapPlot::showWhole);
    connect(showZeros_, &QPushButton::toggled, this, &TensorView::recolour);
    connect(goTo_, &QLineEdit::returnPressed, this, [this] {
        if (const std::optional<Shape> index = parseIndex(goTo_->text().toStdString(), sheet_.shape)) {
            goTo(*index);
            heatmap_->setFocus();
        } else {
            readout_->setText("No such entry in " + shown(formatShape(sheet_.shape)));
        }
    });
    return pane;
}

QWidget* TensorView::makeLowerPane() {
    const std::array tabs{
        makeButton("Histogram", "showHistogram", "quiet"), makeButton("Row norms", "showRows", "quiet"),
        makeButton("Column norms", "showColumns", "quiet"), makeButton("Singular values", "showSpectrum", "quiet")};
    auto* logScale = new QCheckBox("Log y");
    logScale->setAccessibleName("Logarithmic scale");
    logScale->setObjectName("logScale");
    auto* plots = new QStackedLayout;
    auto* pane = new QWidget;
    pane->setLayout(makeColumn({makeRow({makeSwitch({tabs[0], tabs[1], tabs[2], tabs[3]}), nullptr, logScale}), plots},
                               2, {0, 6, 0, 0}));
    plots->addWidget(histogram_);
    plots->addWidget(profile_);
    for (size_t tab = 0; tab < tabs.size(); ++tab) {
        connect(tabs[tab], &QPushButton::clicked, this, [this, plots, tab] {
            if (tab > 0) {
                profile_->setKind(static_cast<ProfilePane::Kind>(tab - 1));
            }
            plots->setCurrentIndex(tab > 0 ? 1 : 0);
        });
    }
    connect(logScale, &QCheckBox::toggled, histogram_, &HistogramPlot::setLogScale);
    connect(logScale, &QCheckBox::toggled, &profile_->plot(), &LinePlot::setLogScale);
    connect(histogram_, &HistogramPlot::rangeChosen, this, [this](std::optional<Interval> range) {
        chosenRange_ = range;
        recolour();
    });
    connect(profile_, &ProfilePane::spotChosen, this, [this](Spot spot) {
        goTo((sheetPicker_->showsSlice() ? sheet_ : Sheet::flattened(sheet_.shape)).indexAt(spot));
    });
    return pane;
}

void TensorView::setSubject(Subject subject, bool isAnotherTensor) {
    const bool hasNewValues =
        !isAnotherTensor && subject.after && subject_.after && subject.after->key() != subject_.after->key();
    if (subject_.runsModel && (hasNewValues || !subject.after)) {
        painter_.abandon();
    }
    subject_ = std::move(subject);
    wantsEstimate_ = (wantsEstimate_ || hasNewValues) && !isAnotherTensor;
    title_->setText(subject_.name);
    subtitle_->setText(subject_.subtitle + caveatFor(subject_.after));
    for (QPushButton* button : sides_) {
        button->setVisible(subject_.difference != nullptr);
    }
    refresh(isAnotherTensor);
}

TensorView::Side TensorView::side() const {
    return subject_.difference
               ? static_cast<Side>(std::ranges::find_if(sides_, &QPushButton::isChecked) - sides_.begin())
               : Side::After;
}

TensorPtr TensorView::shownTensor() const {
    return side() == Side::Before ? subject_.before : side() == Side::After ? subject_.after : subject_.difference;
}

QString TensorView::shownName() const {
    return subject_.difference ? subject_.name + "-" + sides_[static_cast<size_t>(side())]->text().toLower()
                               : subject_.name;
}

void TensorView::refresh(bool startsAfresh) {
    const TensorPtr tensor = shownTensor();
    const Shape shape = tensor ? tensor->shape() : Shape();
    if (startsAfresh || shape != sheet_.shape) {
        chosenRange_.reset();
        present(std::nullopt);
        sheetPicker_->setShape(shape, subject_.isConvolution, !subject_.components.shapes.empty());
    }
    if (const Sheet sheet = sheetPicker_->sheet(); startsAfresh || sheet != sheet_) {
        painter_.abandon();
        wantsSketch_ = true;
        sheet_ = sheet;
        heatmap_->setSheet(sheet);
    }
    heatmap_->setUnpadded(side() != Side::Before ? subject_.unpadded : std::nullopt);
    heatmap_->setComponents({subject_.components.shapes, subject_.components.isDense && side() != Side::Before});
    heatmap_->setNotice(!tensor ? " " : tensor->elements() == 0 ? "This tensor is empty." : "");
    const auto matrixOf = [&](const TensorPtr& values) {
        return values && sheetPicker_->showsSlice() && values->shape() == shape ? sheet_.of(values) : values;
    };
    const bool compares =
        side() == Side::After && subject_.before && (!sheetPicker_->showsSlice() || subject_.before->shape() == shape);
    profile_->setMatrices(matrixOf(tensor), compares ? matrixOf(subject_.before) : nullptr);
    readCursor();
    repaint_.start();
}

void TensorView::showEvent(QShowEvent* /*event*/) {
    repaint_.start();
}

void TensorView::compute() {
    const TensorPtr tensor = shownTensor();
    if (!tensor || !isVisible()) {
        return;
    }
    const bool countsValues = side() == Side::Difference && subject_.alwaysShowsLevels;
    const ContentRequest request{tensor,
                                 side() == Side::After && subject_.before ? subject_.before : tensor,
                                 sheet_,
                                 heatmap_->shownRegion(),
                                 heatmap_->resolution().width(),
                                 heatmap_->resolution().height(),
                                 subject_.rmse,
                                 side() != Side::Difference || countsValues ? subject_.levels : nullptr,
                                 countsValues ? subject_.before : nullptr};
    refine_.stop();
    if (std::exchange(wantsEstimate_, false) && content_ && !wantsSketch_ && isOnlyPruned(*tensor, *request.scale)) {
        painter_.run([request](Job& job) { return estimatePrunedContent(job, request); },
                     [this](const TensorContent& estimate) { presentEstimate(estimate); },
                     std::exchange(isRefining_, false) ? Worker::Running::Cancel : Worker::Running::Finish);
        return;
    }
    isRefining_ = true;
    if (wantsSketch_) {
        painter_.run([request](Job& job) { return sketchOf(job, request); },
                     [this](const TensorContent& sketch) {
                         if (sketch.picture.map) {
                             heatmap_->setPicture(sketch.picture, colouring(sketch.colourRange));
                             readout_->setText("Sampled; refining…");
                         }
                         wantsSketch_ = false;
                         repaint_.start();
                     });
        return;
    }
    painter_.run([request](Job& job) { return contentWithThreshold(job, request); },
                 [this](const TensorContent& content) { present(content); }, Worker::Running::Finish);
}

void TensorView::presentEstimate(TensorContent estimate) {
    estimate.colourRange = content_ ? content_->colourRange : heatmap_->colouring().range;
    present(std::move(estimate));
    readout_->setText("Estimated; refining…");
    refine_.start();
}

void TensorView::present(std::optional<TensorContent> content) {
    const bool wasRough = (content_ && content_->isEstimate) ||
                          (heatmap_->heatmapPicture().map && heatmap_->heatmapPicture().map->isSampled);
    const bool hasSameValues = content && content_ && content->summary.distribution == content_->summary.distribution &&
                               content->scale.distribution == content_->scale.distribution;
    content_ = std::move(content);
    error_->setMessage({});
    const QStringList texts = content_ ? figureTexts(*content_) : QStringList();
    for (size_t figure = 0; figure < figures_.size(); ++figure) {
        figures_[figure]->setValue(texts.value(static_cast<qsizetype>(figure), "–"));
    }
    figures_.back()->setVisible(subject_.rmse != nullptr);
    if (wasRough && !(content_ && content_->isEstimate)) {
        readCursor();
    }
    if (!content_) {
        heatmap_->setPicture({}, {});
        histogram_->clear();
        return;
    }
    const TensorContent& drawn = *content_;
    heatmap_->setPicture(drawn.picture, colouring(drawn.colourRange));
    placeHandles();
    histogram_->setThreshold(drawn.threshold);
    histogram_->setLevels(drawn.levels);
    if (drawn.counted) {
        histogram_->setSummaries(*drawn.counted, *drawn.counted, false);
    } else if (!hasSameValues) {
        histogram_->setSummaries(drawn.summary, drawn.scale, side() == Side::After && subject_.before);
    }
}

Colouring TensorView::colouring(Interval automatic) const {
    return {chosenRange_.value_or(automatic), showZeros_->isChecked()};
}

void TensorView::recolour() {
    heatmap_->setColouring(colouring(content_ ? content_->colourRange : heatmap_->colouring().range));
    placeHandles();
}

void TensorView::placeHandles() {
    histogram_->setHandles(content_ && content_->counted ? std::nullopt : std::optional(heatmap_->colouring().range));
}

void TensorView::goTo(const Shape& index) {
    if (index.size() == sheet_.shape.size() && elementCount(sheet_.shape) > 0) {
        sheetPicker_->reveal(index);
        heatmap_->goTo(sheet_.spotOf(index));
    }
}

void TensorView::focusGoTo() {
    goTo_->setFocus();
    goTo_->selectAll();
}

void TensorView::readCursor() {
    picker_.abandon();
    cursorValue_.clear();
    const TensorPtr tensor = shownTensor();
    const std::optional<Spot> spot = heatmap_->cursorSpot();
    // While switching to a tensor of another shape, the sheet and the cursor still belong to the previous one.
    if (!spot || !tensor || tensor->elements() == 0 || tensor->shape() != sheet_.shape) {
        readout_->clear();
        return;
    }
    picker_.run([matrix = sheet_.of(tensor), spot = *spot](
                    Job& job) { return entryTexts(job, *matrix, {{spot.row, 1}, {spot.column, 1}}).front(); },
                [this, place = formatIndex(sheet_.indexAt(*spot))](const std::string& value) {
                    cursorValue_ = shown(value);
                    readout_->setText(shown(place) + " = " + cursorValue_);
                    heatmap_->setAccessibleDescription(readout_->text());
                });
}

void TensorView::copy() {
    QGuiApplication::clipboard()->setText(heatmap_->hasFocus() && heatmap_->cursorSpot() ? cursorValue_
                                                                                         : subject_.name);
}

bool TensorView::isSettled() const {
    return !painter_.isBusy() && !picker_.isBusy() && !repaint_.isActive() && !refine_.isActive() &&
           profile_->isSettled();
}

} // namespace ws
