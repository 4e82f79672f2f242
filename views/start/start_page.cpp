#include "start/start_page.h"

#include "base/system.h"
#include "common/file_dialogs.h"
#include "common/settings.h"
#include "common/theme.h"
#include "common/widgets.h"
#include "formats/stores/stores.h"

#include <fmt/format.h>

#include <QLineEdit>
#include <QListWidget>
#include <QTimer>

namespace ws {

namespace {

void fill(QListWidget& list, const std::vector<LocalModel>& models) {
    constexpr int mostRows = 6;
    constexpr int rowHeight = 32;
    list.clear();
    for (const LocalModel& model : models) {
        auto* item = new QListWidgetItem(shown(model.name), &list);
        item->setData(Qt::UserRole, QString::fromStdString(model.path));
        item->setToolTip(
            shownAsTooltip(fmt::format("{}{}{}", model.store, model.store.empty() ? "" : ": ", model.path.string())));
        item->setSizeHint({0, rowHeight});
    }
    list.setFixedHeight(std::min(list.count(), mostRows) * rowHeight);
    list.parentWidget()->setHidden(models.empty());
}

} // namespace

StartPage::StartPage(Workspace& workspace)
    : lister_(workspace, Priority::Interactive), recent_(makeList("recentModels", "Recent")),
      downloaded_(makeList("downloadedModels", "From Hugging Face, Ollama and LM Studio")) {
    QLabel* logo = makeLabel();
    logo->setPixmap(theme::logo(60));
    QPushButton* folder = makeButton("Open a model folder…", "openFolder", "primary");
    QPushButton* file = makeButton("Open a file…", "openFile");
    QPushButton* sample = makeButton("Open the sample", "openSample");
    connect(folder, &QPushButton::clicked, this, &StartPage::folderWanted);
    connect(file, &QPushButton::clicked, this, &StartPage::fileWanted);
    connect(sample, &QPushButton::clicked, this,
            [this] { Q_EMIT modelChosen(QString::fromStdString(sampleModelFolder())); });

    QLineEdit* address = makeModelPathBox("modelAddress", "Address or name of a model",
                                          "hf://ORG/NAME, to look into a model on the Hub without downloading it");
    connect(address, &QLineEdit::returnPressed, this,
            [this, address] { Q_EMIT modelChosen(withHomeExpanded(address->text().trimmed())); });

    QFrame* sampleCard = makeFrame("card");
    QVBoxLayout* sampleText =
        makeColumn({makeLabel("Toy Llama", "heading"),
                    makeParagraph("A toy that recites twelve paragraphs. It is here for trying things out.")},
                   2);
    QHBoxLayout* sampleRow = makeRow({sampleText, sample}, 16, {16, 14, 16, 14});
    sampleRow->setStretch(0, 1);
    sampleCard->setLayout(sampleRow);

    auto* content = new QWidget;
    content->setFixedWidth(720);
    content->setLayout(makeColumn(
        {makeRow({logo,
                  makeColumn({makeLabel("Weightscope", "hero"),
                              makeLabel("See a model's weights, try edits on them, and export the result.", "muted")},
                             0),
                  nullptr},
                 18),
         makeRow({folder, file, makeLabel("or drop one on this window", "muted"), nullptr}, 10, {0, 12, 0, 12}),
         address, sampleCard, makeRow({recent_->parentWidget(), downloaded_->parentWidget()}, 14)},
        14));
    setLayout(makeColumn({nullptr, makeRow({nullptr, content, nullptr}), nullptr}, 0, {0, 12, 0, 40}));
    lister_.run([](Job&) { return listLocalModels(); },
                [this](const std::vector<LocalModel>& models) { fill(*downloaded_, models); });
}

QListWidget* StartPage::makeList(const char* name, const QString& title) {
    auto* list = new QListWidget;
    list->setObjectName(name);
    list->setAccessibleName(title);
    list->setCursor(Qt::PointingHandCursor);
    list->setTextElideMode(Qt::ElideMiddle);
    list->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    QFrame* card = makeFrame("card");
    card->setLayout(
        makeColumn({makeRow({makeLabel(title, "heading")}, 0, {10, 0, 0, 0}), list, nullptr}, 6, {6, 14, 6, 2}));
    card->setParent(this);
    card->hide();
    // Opening a model rewrites the list, which must not happen within its own click.
    const auto choose = [this](const QListWidgetItem* item) {
        QTimer::singleShot(0, this, [this, path = item->data(Qt::UserRole).toString()] { Q_EMIT modelChosen(path); });
    };
    connect(list, &QListWidget::itemClicked, this, choose);
    connect(list, &QListWidget::itemActivated, this, choose);
    return list;
}

void StartPage::showRecentModels() {
    std::vector<LocalModel> models;
    for (const QString& path : settings::recentModels()) {
        const fs::path place = path.toStdString();
        if (!place.empty()) {
            models.push_back({place.is_absolute() ? modelTitle(place) : place.string(), place});
        }
    }
    fill(*recent_, models);
}

} // namespace ws
