#include "window/main_window.h"

#include "common/progress_strip.h"
#include "common/theme.h"
#include "common/widgets.h"
#include "export/export_dialog.h"
#include "formats/format.h"
#include "hardware/hardware_page.h"
#include "log/log_pane.h"
#include "start/start_page.h"
#include "window/model_page.h"

#include <QDragEnterEvent>
#include <QFileDialog>
#include <QMenuBar>
#include <QMimeData>
#include <QScreen>
#include <QSplitter>
#include <QStackedWidget>

namespace ws {
namespace {

constexpr size_t modelTab = 1;
constexpr const char* recipeFilter = "Recipes (*.json)";

QString droppedPath(const QMimeData& data) {
    return data.urls().size() == 1 ? data.urls().front().toLocalFile() : QString();
}

QString modelFilters() {
    QStringList patterns;
    QStringList filters;
    for (const Format& format : readableFormats()) {
        if (!format.title.empty()) {
            patterns.append(shown(format.filePatterns));
            filters.append(shown(format.title) + " (" + patterns.back() + ")");
        }
    }
    return "Checkpoints (" + patterns.join(' ') + ");;" + filters.join(";;") + ";;All files (*)";
}

} // namespace

MainWindow::MainWindow(Workspace& workspace)
    : document_(workspace), pages_(new QStackedWidget), modelPage_(new ModelPage(document_)),
      error_(new Banner("error", "openError")),
      tabs_{makeButton("Start", "startTab", "quiet"), makeButton("Model", "modelTab", "quiet"),
            makeButton("Hardware", "hardwareTab", "quiet")},
      logToggle_(makeButton("Log", "logToggle", "quiet")) {
    setWindowTitle("Weightscope");
    setAcceptDrops(true);
    resize(QSize(1440, 900).boundedTo(screen()->availableSize()));
    auto* log = new LogPane;
    auto* start = new StartPage(workspace);
    pages_->addWidget(start);
    pages_->addWidget(modelPage_);
    pages_->addWidget(new HardwarePage(workspace));
    auto* splitter = new QSplitter(Qt::Vertical);
    splitter->setHandleWidth(1);
    splitter->setChildrenCollapsible(false);
    splitter->addWidget(pages_);
    splitter->addWidget(log);
    splitter->setStretchFactor(0, 1);
    splitter->setSizes({700, 120});
    log->hide();
    QVBoxLayout* column = makeColumn({makeNavigation(), error_, splitter}, 0);
    column->setStretchFactor(splitter, 1);
    setCentralWidget(new QWidget);
    centralWidget()->setLayout(column);
    addMenus();
    pages_->setFocus(); // Else the first tab would start with a focus ring.

    connect(logToggle_, &QPushButton::toggled, log, &LogPane::setVisible);
    connect(start, &StartPage::folderWanted, this, &MainWindow::chooseFolder);
    connect(start, &StartPage::fileWanted, this, &MainWindow::chooseFile);
    connect(start, &StartPage::modelChosen, this, &MainWindow::open);
    connect(modelPage_, &ModelPage::exportWanted, this, &MainWindow::showExport);
    connect(&document_, &Document::failed, error_, &Banner::setMessage);
    connect(&document_, &Document::recipeChanged, error_, [this] { error_->setMessage({}); });
    connect(&document_, &Document::modelOpened, this, [this] {
        // Qt takes "[*]" for its own placeholder, unless it is doubled.
        setWindowTitle(shown(document_.opened()->title).replace("[*]", "[*][*]") + " – Weightscope");
        tabs_[modelTab]->setEnabled(true);
        tabs_[modelTab]->setChecked(true);
    });
}

MainWindow::~MainWindow() {
    // The pages refer to the document, which as a member would go before them.
    delete takeCentralWidget();
}

void MainWindow::open(const QString& path) {
    error_->setMessage({});
    document_.open(path);
}

QWidget* MainWindow::makeNavigation() {
    QLabel* logo = makeLabel();
    logo->setPixmap(theme::logo(20));
    auto* opening = new ProgressStrip(document_.opener(), false);
    opening->setFixedWidth(120);
    QFrame* bar = makeFrame("bar");
    bar->setLayout(
        makeRow({logo, makeSwitch({tabs_[0], tabs_[1], tabs_[2]}), nullptr, opening, logToggle_}, 14, {16, 4, 12, 6}));
    for (size_t tab = 0; tab < tabs_.size(); ++tab) {
        connect(tabs_[tab], &QPushButton::toggled, this, [this, tab](bool checked) {
            if (checked) {
                pages_->setCurrentIndex(static_cast<int>(tab));
                error_->setMessage({});
            }
        });
    }
    tabs_[modelTab]->setEnabled(false);
    logToggle_->setCheckable(true);
    return bar;
}

void MainWindow::addMenus() {
    QMenu* file = menuBar()->addMenu("&File");
    file->addAction("Open model &folder…", QKeySequence::Open, this, &MainWindow::chooseFolder);
    file->addAction("&Open file…", QKeySequence("Ctrl+Shift+O"), this, &MainWindow::chooseFile);
    file->addSeparator();
    QList<QAction*> needModel{file->addAction("Re&load", QKeySequence::Refresh, &document_, &Document::reload),
                              file->addAction("Open &recipe…", this, &MainWindow::chooseRecipe),
                              file->addAction("&Save recipe…", QKeySequence::Save, this, &MainWindow::saveRecipe),
                              file->addAction("&Export…", QKeySequence("Ctrl+E"), this, &MainWindow::showExport)};
    file->addSeparator();
    file->addAction("&Quit", QKeySequence("Ctrl+Q"), this, &MainWindow::close);

    QMenu* edit = menuBar()->addMenu("&Edit");
    QAction* undo = document_.undoStack().createUndoAction(this);
    QAction* redo = document_.undoStack().createRedoAction(this);
    undo->setShortcut(QKeySequence::Undo);
    redo->setShortcuts({QKeySequence("Ctrl+Shift+Z"), QKeySequence("Ctrl+Y")});
    edit->addActions({undo, redo});
    edit->addSeparator();
    needModel.append(edit->addAction("&Find a tensor", QKeySequence::Find, this, [this] {
        tabs_[modelTab]->click();
        modelPage_->focusSearch();
    }));

    QMenu* view = menuBar()->addMenu("&View");
    for (size_t tab = 0; tab < tabs_.size(); ++tab) {
        view->addAction(tabs_[tab]->text(), QKeySequence(QString("Ctrl+%1").arg(tab + 1)), tabs_[tab],
                        &QPushButton::click);
    }
    needModel.append(view->actions()[modelTab]);
    view->addAction("&Log", QKeySequence("Ctrl+L"), logToggle_, &QPushButton::click);

    for (QAction* action : needModel) {
        action->setEnabled(false);
        connect(&document_, &Document::modelOpened, action, [action] { action->setEnabled(true); });
    }
}

void MainWindow::chooseFolder() {
    if (const QString path = QFileDialog::getExistingDirectory(this, "Open a model folder"); !path.isEmpty()) {
        open(path);
    }
}

void MainWindow::chooseFile() {
    if (const QString path = QFileDialog::getOpenFileName(this, "Open a checkpoint", {}, modelFilters());
        !path.isEmpty()) {
        open(path);
    }
}

void MainWindow::chooseRecipe() {
    if (const QString path = QFileDialog::getOpenFileName(this, "Open a recipe", {}, recipeFilter); !path.isEmpty()) {
        document_.loadRecipe(path);
    }
}

void MainWindow::saveRecipe() {
    if (const QString path = QFileDialog::getSaveFileName(this, "Save the recipe", "recipe.json", recipeFilter);
        !path.isEmpty()) {
        document_.saveRecipe(path);
    }
}

void MainWindow::showExport() {
    // A box that is being typed in gives up its text when it loses the focus, and the export must have it.
    if (QWidget* typing = focusWidget()) {
        typing->clearFocus();
    }
    (new ExportDialog(document_, this))->open();
}

void MainWindow::dragEnterEvent(QDragEnterEvent* event) {
    event->setAccepted(!droppedPath(*event->mimeData()).isEmpty());
}

void MainWindow::dropEvent(QDropEvent* event) {
    // Accepting a proposed move would tell the file manager to delete the model.
    event->setDropAction(Qt::CopyAction);
    event->accept();
    open(droppedPath(*event->mimeData()));
}

} // namespace ws
