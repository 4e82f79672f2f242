#include "tensor/tensor_view.h"

#include "base/text.h"
#include "common/colour_map.h"
#include "common/progress_strip.h"
#include "common/widgets.h"
#include "tensor/plots.h"
#include "tensor/spectrum_pane.h"

#include <QCheckBox>
#include <QStackedLayout>

namespace ws {
namespace {

QString subtitleOf(const Weight& weight, const Weight& opened) {
    std::vector<std::string> facts{formatShape(weight.values->shape()), weight.typeName(),
                                   std::string(roleName(weight.role)), formatBytes(weight.storedBytes())};
    if (weight.isQuantized() && weight.storedBytes() > 0) {
        facts.push_back(fmt::format("{:.3g} bits", bitsPerWeight(weight.storedBytes(), weight.values->elements())));
    } else if (weight.isNested()) {
        facts.push_back(
            fmt::format("nested: {} end to end", countOf(std::ssize(weight.encoding->components), "component")));
    } else if (weight.encoding) {
        facts.push_back(weight.encoding->type);
    }
    if (weight.packing && weight.conv1d) {
        facts.emplace_back("packed transposed");
    } else if (weight.values->shape() != opened.values->shape()) {
        facts.push_back("was " + formatShape(opened.values->shape()));
    }
    if (!weight.tiedTo.empty()) {
        facts.push_back("tied to " + weight.tiedTo);
    }
    return shown(join(facts, "  ·  "));
}

QStringList figureTexts(const TensorView::Content& content) {
    const Statistics& values = content.portrait.statistics;
    const auto moment = [&](double value) { return values.finite > 0 ? QString::number(value, 'g', 4) : QString("–"); };
    return {moment(values.min),
            moment(values.max),
            moment(values.mean),
            moment(values.deviation),
            shown(formatPercent(values.zeros, values.finite + values.nans + values.infinities)),
            content.change ? QString::number(content.change->rmse(), 'g', 4) : QString("–")};
}

} // namespace

TensorView::TensorView(Document& document)
    : document_(document), painter_(document.workspace(), Priority::Interactive), title_(new ElidedLabel("title")),
      subtitle_(new ElidedLabel("muted")), showEdited_(makeButton("Edited", "showEdited", "quiet")),
      showOriginal_(makeButton("Original", "showOriginal", "quiet")), error_(new Banner("error", "tensorError")),
      heatmap_(new HeatmapPlot), histogram_(new HistogramPlot), spectrum_(new SpectrumPane(document.workspace())) {
    title_->setObjectName("tensorTitle");
    QHBoxLayout* header = makeRow({makeColumn({title_, subtitle_}, 2), makeSwitch({showEdited_, showOriginal_})});
    header->setStretch(0, 1);
    QWidget* heatmapPane = makeHeatmapPane();
    QWidget* lowerPane = makeLowerPane();
    QVBoxLayout* column =
        makeColumn({new ProgressStrip(painter_, false), header, makeFigures(), error_, heatmapPane, lowerPane}, 10,
                   {18, 0, 18, 8});
    column->setStretchFactor(heatmapPane, 8);
    column->setStretchFactor(lowerPane, 5);
    setLayout(column);

    // Zooming moves both axes; the timer makes that one request.
    repaint_.setSingleShot(true);
    repaint_.setInterval(0);
    connect(&repaint_, &QTimer::timeout, this, &TensorView::compute);
    connect(heatmap_, &HeatmapPlot::viewChanged, &repaint_, qOverload<>(&QTimer::start));
    connect(showEdited_, &QPushButton::toggled, this, &TensorView::refresh);
    connect(&document, &Document::planChanged, this, &TensorView::refresh);
    connect(&document, &Document::listingChanged, this, [this] {
        index_.reset();
        painter_.abandon();
        for (QLabel* label : {title_, subtitle_}) {
            label->clear();
        }
        present(std::nullopt);
    });
    connect(&painter_, &Worker::failed, this, [this](const QString& message) {
        present(std::nullopt);
        error_->setMessage(message);
    });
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
    const QString hint = "Cells show their largest entry, darkened by zeros. Scroll to zoom.";
    auto* readout = new ElidedLabel("caption");
    readout->setObjectName("heatmapReadout");
    readout->setAlignment(Qt::AlignRight | Qt::AlignVCenter);
    readout->setText(hint);
    connect(heatmap_, &HeatmapPlot::pointedAt, readout,
            [readout, hint](const QString& text) { readout->setText(text.isEmpty() ? hint : text); });
    QHBoxLayout* header = makeRow({makeLabel("Heatmap", "heading"), readout}, 12, {0, 4, 0, 0});
    header->setStretch(1, 1);
    auto* pane = new QWidget;
    pane->setLayout(makeColumn({header, heatmap_}, 2));
    return pane;
}

QWidget* TensorView::makeLowerPane() {
    QPushButton* histogramTab = makeButton("Histogram", "showHistogram", "quiet");
    auto* logScale = new QCheckBox("Log scale");
    logScale->setObjectName("logScale");
    QHBoxLayout* header = makeRow(
        {makeSwitch({histogramTab, makeButton("Singular values", "showSpectrum", "quiet")}), nullptr, logScale});
    auto* plots = new QStackedLayout;
    auto* pane = new QWidget;
    pane->setLayout(makeColumn({header, plots}, 2));
    plots->addWidget(histogram_);
    plots->addWidget(spectrum_);
    connect(logScale, &QCheckBox::toggled, histogram_, &HistogramPlot::setLogScale);
    connect(histogramTab, &QPushButton::toggled, this, [plots, logScale](bool isHistogram) {
        plots->setCurrentIndex(isHistogram ? 0 : 1);
        logScale->setVisible(isHistogram);
    });
    return pane;
}

void TensorView::showWeight(size_t index) {
    if (index_ != index) {
        index_ = index;
        painter_.abandon();
        present(std::nullopt);
        heatmap_->showWhole();
        refresh();
    }
}

void TensorView::refresh() {
    if (!index_) {
        return;
    }
    const Weight& opened = document_.listed()->model->weights[*index_];
    const ModelPtr model = document_.edited();
    const bool edited = isEdited(model->weights[*index_], opened);
    const Weight& weight = showEdited_->isChecked() ? model->weights[*index_] : opened;
    showEdited_->setVisible(edited);
    showOriginal_->setVisible(edited);
    title_->setText(shown(weight.name));
    subtitle_->setText(subtitleOf(weight, opened));
    heatmap_->setMatrixSize(asMatrix(weight.values->shape()));
    spectrum_->setTensors(weight.values, opened.values);
    repaint_.start();
}

void TensorView::compute() {
    if (!index_) {
        return;
    }
    const ModelPtr source = document_.listed()->model;
    painter_.run(
        [source, model = showEdited_->isChecked() ? document_.edited() : source, index = *index_,
         region = heatmap_->visibleRegion(), cells = heatmap_->resolution()](Job& job) {
            const Weight& weight = model->weights[index];
            Content content{portraitOf(job, *source->weights[index].values, *weight.values),
                            heatmapOf(job, *weight.values, region, cells.width(), cells.height()),
                            {},
                            {}};
            content.image = paintHeatmap(*content.map, content.portrait.colourLimit);
            if (isEdited(weight, source->weights[index])) {
                content.change = previewWeight(job, *model, index);
            }
            return content;
        },
        [this](const Content& content) { present(content); }, Worker::Running::Finish);
}

void TensorView::present(std::optional<Content> content) {
    content_ = std::move(content);
    error_->setMessage({});
    const QStringList texts = content_ ? figureTexts(*content_) : QStringList();
    for (size_t figure = 0; figure < figures_.size(); ++figure) {
        figures_[figure]->setValue(texts.value(static_cast<qsizetype>(figure), "–"));
    }
    if (content_) {
        heatmap_->setPicture(content_->map, content_->image, content_->portrait.colourLimit);
        histogram_->setPortrait(&content_->portrait, content_->change.has_value());
    } else {
        heatmap_->setPicture(nullptr, {}, 1);
        histogram_->setPortrait(nullptr, false);
    }
}

} // namespace ws
