#include "start/start_page.h"

#include "base/system.h"
#include "common/theme.h"
#include "common/widgets.h"
#include "formats/hub_cache.h"

#include <QListWidget>

namespace ws {

StartPage::StartPage(Workspace& workspace) : lister_(workspace, Priority::Interactive) {
    QLabel* logo = makeLabel();
    logo->setPixmap(theme::logo(60));
    QPushButton* folder = makeButton("Open a model folder…", "openFolder", "primary");
    QPushButton* file = makeButton("Open a file…", "openFile");
    QPushButton* sample = makeButton("Open the sample", "openSample");
    connect(folder, &QPushButton::clicked, this, &StartPage::folderWanted);
    connect(file, &QPushButton::clicked, this, &StartPage::fileWanted);
    connect(sample, &QPushButton::clicked, this,
            [this] { Q_EMIT modelChosen(QString::fromStdString(sampleModelFolder())); });

    QFrame* sampleCard = makeFrame("card");
    QVBoxLayout* sampleText =
        makeColumn({makeLabel("Toy Llama", "heading"),
                    makeParagraph("A toy that recites twelve paragraphs. It is here for trying things out.")},
                   2);
    QHBoxLayout* sampleRow = makeRow({sampleText, sample}, 16, {16, 14, 16, 14});
    sampleRow->setStretch(0, 1);
    sampleCard->setLayout(sampleRow);

    auto* content = new QWidget;
    content->setFixedWidth(620);
    content->setLayout(makeColumn(
        {makeRow({logo,
                  makeColumn({makeLabel("Weightscope", "hero"),
                              makeLabel("See a model's weights, try edits on them, and export the result.", "muted")},
                             0),
                  nullptr},
                 18),
         makeRow({folder, file, makeLabel("or drop one on this window", "muted"), nullptr}, 10, {0, 12, 0, 12}),
         sampleCard, makeDownloadsCard()},
        14));
    setLayout(makeColumn({nullptr, makeRow({nullptr, content, nullptr}), nullptr}, 0, {0, 12, 0, 40}));
}

QWidget* StartPage::makeDownloadsCard() {
    auto* list = new QListWidget;
    list->setObjectName("downloadedModels");
    list->setAccessibleName("Downloaded models");
    list->setCursor(Qt::PointingHandCursor);
    QFrame* card = makeFrame("card");
    card->setLayout(makeColumn(
        {makeRow({makeLabel("Downloaded from Hugging Face", "heading")}, 0, {10, 0, 0, 0}), list}, 6, {6, 14, 6, 8}));
    card->hide();
    const auto choose = [this](const QListWidgetItem* item) {
        Q_EMIT modelChosen(item->data(Qt::UserRole).toString());
    };
    connect(list, &QListWidget::itemClicked, this, choose);
    connect(list, &QListWidget::itemActivated, this, choose);
    lister_.run([](Job&) { return listCachedModels(hubCacheFolder()); },
                [list, card](const std::vector<CachedModel>& models) {
                    for (const CachedModel& model : models) {
                        (new QListWidgetItem(shown(model.name), list))
                            ->setData(Qt::UserRole, QString::fromStdString(model.folder));
                    }
                    if (!models.empty()) {
                        constexpr int mostRows = 6;
                        card->show();
                        list->setFixedHeight(std::min(list->count(), mostRows) * list->sizeHintForRow(0));
                    }
                });
    return card;
}

} // namespace ws
