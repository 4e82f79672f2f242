#include "window/summary_bar.h"

#include "common/file_dialogs.h"
#include "common/widgets.h"
#include "formats/stores/stores.h"
#include "window/breakdown_dialog.h"

namespace ws {
namespace {

QWidget* makeNotice(QLabel* text, std::initializer_list<QWidget*> buttons) {
    QHBoxLayout* row = makeRow({text}, 8, {12, 6, 6, 6});
    row->setStretch(0, 1);
    for (QWidget* button : buttons) {
        row->addWidget(button);
    }
    QFrame* card = makeFrame("card");
    card->setLayout(row);
    card->hide();
    return card;
}

} // namespace

SummaryBar::SummaryBar(Document& document)
    : document_(document), title_(new ElidedLabel("title")), subtitle_(new ElidedLabel("muted")),
      total_(new Figure("Parameters", "totalParameters")), active_(new Figure("Active", "activeParameters")),
      trainable_(new Figure("Trainable", "trainableParameters")), tensors_(new Figure("Tensors", "tensorCount")),
      size_(new Figure("On disk", "sizeOnDisk")), bits_(new Figure("Bits per weight", "bitsPerWeight")),
      resetTraining_(makeButton("Reset", "resetTraining", "quiet")), damage_(new Banner("error", "modelDamage")),
      warnings_(new Banner("warning", "modelWarnings")), adapterText_(makeParagraph({}, "")),
      attachNamed_(makeButton("Attach it", "attachNamedBase")), detach_(makeButton("Detach", "detachBase")),
      adapterRow_(makeAdapterRow()) {
    setProperty("kind", "panel");
    QPushButton* breakdown = makeButton("Breakdown…", "showBreakdown");
    active_->setToolTip("With only the routed experts that a token uses");
    resetTraining_->setToolTip("Freeze and unfreeze as the model was saved");
    QHBoxLayout* row = makeRow({makeColumn({title_, subtitle_}, 1), total_, active_,
                                makeRow({trainable_, resetTraining_}, 4), tensors_, size_, bits_, breakdown},
                               28);
    row->setStretch(0, 1);
    setLayout(makeColumn({row, makeReloadRow(), adapterRow_, damage_, warnings_}, 8, {16, 8, 14, 4}));
    setSizePolicy(QSizePolicy::Preferred, QSizePolicy::Maximum);

    connect(breakdown, &QPushButton::clicked, this, [this] { (new BreakdownDialog(document_, this))->open(); });
    connect(resetTraining_, &QPushButton::clicked, &document, &Document::resetTraining);
    connect(&document, &Document::listingChanged, this, &SummaryBar::showModel);
    connect(&document, &Document::trainingChanged, this, &SummaryBar::showTraining);
}

QWidget* SummaryBar::makeAdapterRow() {
    adapterText_->setObjectName("adapterNotice");
    QPushButton* choose = makeButton("Choose a base…", "chooseBase");
    connect(choose, &QPushButton::clicked, this, [this] {
        if (const QString path = askForModelFolder(this, "Choose the base model"); !path.isEmpty()) {
            document_.attachBase(path);
        }
    });
    connect(attachNamed_, &QPushButton::clicked, this,
            [this] { document_.attachBase(QString::fromStdString(document_.opened()->model->namedBase)); });
    connect(detach_, &QPushButton::clicked, this, [this] { document_.attachBase({}); });
    return makeNotice(adapterText_, {attachNamed_, choose, detach_});
}

QWidget* SummaryBar::makeReloadRow() {
    QLabel* text = makeParagraph({}, "alert");
    text->setObjectName("changedOnDisk");
    QPushButton* reload = makeButton("Reload", "reload", "primary");
    QWidget* row = makeNotice(text, {reload});
    connect(reload, &QPushButton::clicked, &document_, &Document::reload);
    connect(&document_, &Document::changedOnDisk, row, [row, text](const QString& message) {
        text->setText(withShortPath(message) + " Reloading keeps the recipe.");
        row->setVisible(!message.isEmpty());
    });
    return row;
}

void SummaryBar::showModel() {
    const Listing& counted = *document_.counted();
    const Model& model = *counted.model;
    const Container& container = model.container;
    const size_t files = document_.opened()->model->container.weightFiles.size();
    std::vector<std::string> facts{model.isAdapter ? "adapter" : model.modelType,
                                   fmt::format("{} {}", container.format->name, container.isFolder ? "folder" : "file"),
                                   files > 1 ? countOf(static_cast<int64_t>(files), "file") : ""};
    std::erase(facts, "");
    title_->setText(shown(counted.title));
    title_->setToolTip(shownAsTooltip(container.path.string()));
    subtitle_->setText(shown(join(facts, "  ·  ")));
    total_->setCaption(model.isPartial()        ? "Parameters (partial)"
                       : model.countsAreExact() ? "Parameters"
                                                : "Parameters (not exact)");
    total_->setValue(shown(formatCount(counted.counts.total)));
    const std::optional<int64_t> active = counted.counts.active;
    active_->setVisible(active != counted.counts.total);
    active_->setValue(active ? shown(formatCount(*active)) : "unknown");
    tensors_->setValue(shown(formatCount(std::ssize(document_.listed()->model->weights))));
    size_->setValue(shown(formatBytes(weightFileBytes(model))));
    bits_->setValue(QString::number(counted.bitsPerParameter, 'g', 4));
    damage_->setMessages(container.damage);
    warnings_->setMessages(container.warnings);
    showAdapter();
    showTraining();
}

void SummaryBar::showAdapter() {
    const Model& model = *document_.opened()->model;
    const ModelPtr& base = document_.base();
    adapterRow_->setVisible(model.isAdapter && !model.holdsItsBase);
    attachNamed_->setVisible(!base && !model.namedBase.empty());
    detach_->setVisible(base != nullptr);
    adapterText_->setText(shown(
        base ? fmt::format("Counted with its base, {}. Edits and exports take only the adapter.",
                           modelTitle(base->container.path))
             : fmt::format("This adapter is counted alone.{}",
                           model.namedBase.empty() ? "" : fmt::format(" It was trained on {}.", model.namedBase))));
}

void SummaryBar::showTraining() {
    const TrainingChoice& training = document_.training();
    ParameterCounts counts = document_.counted()->counts;
    counts.trainable = training.trainable();
    const bool isAsSaved = training.isAsSaved();
    const bool isAssumed = isAsSaved && counts.trainableBasis == "assumed";
    const QString percent = QString::number(counts.trainablePercent(), 'f', 4) + "%";
    trainable_->setCaption(isAssumed   ? "Trainable (assumed)"
                           : isAsSaved ? "Trainable (" + percent + ")"
                                       : "Trainable as chosen (" + percent + ")");
    trainable_->setToolTip(isAssumed ? "The file does not say, so every unquantized float parameter is counted." : "");
    trainable_->setValue(shown(formatCount(counts.trainable)));
    resetTraining_->setVisible(!isAsSaved);
}

} // namespace ws
