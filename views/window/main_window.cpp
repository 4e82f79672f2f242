#include "window/main_window.h"

#include "common/file_dialogs.h"
#include "common/settings.h"
#include "common/splitter.h"
#include "common/theme.h"
#include "common/widgets.h"
#include "hardware/hardware_page.h"
#include "log/log_pane.h"
#include "start/start_page.h"
#include "tensor/profile_pane.h"
#include "window/menus.h"
#include "window/model_page.h"
#include "window/recovery_bar.h"
#include "window/saver.h"

#include <QApplication>
#include <QDir>
#include <QDragEnterEvent>
#include <QEventLoop>
#include <QMessageBox>
#include <QScreen>
#include <QStackedWidget>
#include <QStyle>
#include <QTabBar>

namespace ws {
namespace {

QSize usualSizeOn(const QScreen& screen) {
    constexpr QSize titleBar(0, 40);
    return QSize(1440, 900).boundedTo(screen.availableSize() - titleBar);
}

/// A path that does not exist is left unchanged, since it may be "org/name".
QString absoluteIfThere(const QString& path) {
    return QFileInfo::exists(path) ? QDir::cleanPath(QFileInfo(path).absoluteFilePath()) : path;
}

/// Deleting a page waits for its jobs, and one kind of job may take seconds to stop.
void deleteWhenIdle(ModelPage* model) {
    if (std::ranges::any_of(model->findChildren<ProfilePane*>(), &ProfilePane::isComputing)) {
        QTimer::singleShot(50, model, [model] { deleteWhenIdle(model); });
    } else {
        model->deleteLater();
    }
}

} // namespace

MainWindow::MainWindow(Workspace& workspace)
    : workspace_(workspace), menus_(new Menus(*this)), tabs_(new QTabBar), pages_(new QStackedWidget),
      start_(new StartPage(workspace)), recovery_(new RecoveryBar(workspace)), error_(new Banner("error", "openError")),
      logToggle_(makeButton("Log", "logToggle", "quiet")) {
    theme::applyStyleSheet(*this);
    setAcceptDrops(true);
    if (!restoreGeometry(settings::layout("geometry").toByteArray())) {
        resize(usualSizeOn(*screen()));
    }
    auto* log = new LogPane;
    pages_->addWidget(start_);
    pages_->addWidget(new HardwarePage(workspace));
    auto* rows = new Splitter(Qt::Vertical, "logRows", {{pages_, 700}, {log, 120, false}});
    log->hide();
    QVBoxLayout* column = makeColumn({makeTopBar(), recovery_, error_, rows}, 0);
    column->setStretchFactor(rows, 1);
    auto* content = new QWidget;
    content->setLayout(column);
    setCentralWidget(content);
    pages_->setFocus(); // Else the first tab would start with a focus ring.

    connect(logToggle_, &QPushButton::toggled, log, &LogPane::setVisible);
    connect(start_, &StartPage::folderWanted, this, &MainWindow::chooseFolder);
    connect(start_, &StartPage::fileWanted, this, &MainWindow::chooseFile);
    connect(start_, &StartPage::modelChosen, this, &MainWindow::open);
    connect(recovery_, &RecoveryBar::restoreWanted, this, &MainWindow::restore);
    connect(recovery_, &RecoveryBar::failed, error_, &Banner::setMessage);
    connect(tabs_, &QTabBar::currentChanged, this, [this] {
        error_->setMessage({});
        refresh();
    });
    refresh();
}

MainWindow::~MainWindow() {
    tabs_->disconnect(this);
}

QWidget* MainWindow::makeTopBar() {
    QLabel* logo = makeLabel();
    logo->setPixmap(theme::logo(18));
    tabs_->setObjectName("tabs");
    tabs_->setAccessibleName("Open models");
    tabs_->setDrawBase(false);
    tabs_->setExpanding(false);
    tabs_->setElideMode(Qt::ElideNone);
    tabs_->setSelectionBehaviorOnRemove(QTabBar::SelectPreviousTab);
    tabs_->addTab("Start");
    tabs_->addTab("Hardware");
    logToggle_->setCheckable(true);
    QHBoxLayout* row = makeRow({logo, menus_, tabs_, logToggle_}, 10, {16, 2, 12, 2});
    row->setStretchFactor(tabs_, 1);
    row->setAlignment(menus_, Qt::AlignVCenter);
    QFrame* bar = makeFrame("bar");
    bar->setLayout(row);
    return bar;
}

ModelPage* MainWindow::modelAt(int tab) const {
    return qobject_cast<ModelPage*>(pages_->widget(tab));
}

ModelPage* MainWindow::currentModel() const {
    ModelPage* model = modelAt(tabs_->currentIndex());
    return model != nullptr && model->document().opened() ? model : nullptr;
}

void MainWindow::refresh() {
    pages_->setCurrentIndex(tabs_->currentIndex());
    menus_->refresh();
    start_->showRecentModels();
    ModelPage* model = currentModel();
    // Qt takes "[*]" for its own placeholder, unless it is doubled.
    setWindowTitle(model != nullptr
                       ? shown(model->document().opened()->title).replace("[*]", "[*][*]") + " – Weightscope"
                       : "Weightscope");
}

void MainWindow::open(const QString& path) {
    if (path.isEmpty()) {
        return;
    }
    const QString whole = absoluteIfThere(path);
    for (int tab = 0; tab < tabs_->count(); ++tab) {
        if (tabs_->tabData(tab) == whole) {
            showTab(tab);
            return;
        }
    }
    auto* model = new ModelPage(workspace_, whole);
    const int tab = pages_->addWidget(model);
    tabs_->addTab("Opening…");
    tabs_->setTabData(tab, whole);
    tabs_->setTabToolTip(tab, shownAsTooltip(whole.toStdString()));
    QPushButton* close = makeButton("×", "closeTab", "close");
    close->setAccessibleName("Close this model");
    close->setFocusPolicy(Qt::NoFocus);
    tabs_->setTabButton(tab, QTabBar::RightSide, close);
    showTab(tab);

    connect(close, &QPushButton::clicked, model, [this, model] {
        if (mayClose(*model)) {
            closeModel(model);
        }
    });
    connect(&model->document(), &Document::modelOpened, this, [this, model, whole] {
        constexpr int widestTitle = 210;
        QString title = fontMetrics().elidedText(shown(model->document().opened()->title), Qt::ElideLeft, widestTitle);
        tabs_->setTabText(pages_->indexOf(model), title.replace('&', "&&"));
        settings::noteOpened(whole);
        refresh();
    });
    connect(&model->document(), &Document::failed, this, [this, model](const QString& message) {
        if (!model->document().opened()) {
            closeModel(model);
            error_->setMessage(message);
        }
    });
}

void MainWindow::restore(const RecipeBackup::Abandoned& offer) {
    if (offer.origin.path.empty()) {
        error_->setMessage("The backup does not say where its model is; save the recipe, and open it with the model.");
        return;
    }
    open(QString::fromStdString(offer.origin.path));
    ModelPage* model = modelAt(tabs_->currentIndex());
    // The offer of recovery is removed only now, so that it stays if the model cannot be opened.
    const auto take = [this, model, offer] {
        if (recovery_->withdraw(*offer.backup)) {
            Document& document = model->document();
            model->keeper().adopt(offer.backup);
            document.takeRecipe(offer.recipe, "Restore recipe", offer.origin.doubtAbout(*document.opened()->model));
            model->setRecipeShown(true);
        }
    };
    if (model->document().opened()) {
        if (mayLoseRecipe(*model, "restoring the other")) {
            take();
        }
    } else {
        connect(&model->document(), &Document::modelOpened, this, take, Qt::SingleShotConnection);
    }
}

void MainWindow::chooseFolder() {
    open(askForModelFolder(this, "Open a model folder"));
}

void MainWindow::chooseFile() {
    open(askForModelFile(this, "Open a checkpoint"));
}

bool MainWindow::saveRecipe(ModelPage& model) {
    const QString path = askWhereToSave(this, "Save the recipe", "recipe.json", {"Recipes (*.json)"});
    if (path.isEmpty()) {
        return false;
    }
    Document& document = model.document();
    QEventLoop writing;
    connect(&document, &Document::recipeSaved, &writing, &QEventLoop::quit);
    connect(&document, &Document::failed, &writing, &QEventLoop::quit);
    document.saveRecipe(path);
    writing.exec(QEventLoop::ExcludeUserInputEvents);
    return !document.hasUnsavedRecipe();
}

bool MainWindow::mayClose(ModelPage& model) {
    if (model.saver().isBusy()) {
        QMessageBox question(QMessageBox::NoIcon, "Still saving", "A file of this model is still being saved.",
                             QMessageBox::Discard | QMessageBox::Cancel, this);
        question.button(QMessageBox::Discard)->setText("Stop saving");
        question.button(QMessageBox::Cancel)->setText("Keep open");
        question.setDefaultButton(QMessageBox::Cancel);
        if (question.exec() != QMessageBox::Discard) {
            return false;
        }
    }
    return mayLoseRecipe(model, "closing");
}

bool MainWindow::mayLoseRecipe(ModelPage& model, const QString& occasion) {
    if (!model.document().hasUnsavedRecipe()) {
        return true;
    }
    showTab(pages_->indexOf(&model));
    QMessageBox question(QMessageBox::NoIcon, "Unsaved recipe", {},
                         QMessageBox::Save | QMessageBox::Discard | QMessageBox::Cancel, this);
    question.setTextFormat(Qt::PlainText);
    question.setText("The recipe for " + shown(model.document().opened()->title) + " is not saved. Save it before " +
                     occasion + "?");
    question.setDefaultButton(QMessageBox::Save);
    question.button(QMessageBox::Discard)->setText("Discard");
    const int answer = question.exec();
    return answer == QMessageBox::Discard || (answer == QMessageBox::Save && saveRecipe(model));
}

void MainWindow::closeModel(ModelPage* model) {
    const int tab = pages_->indexOf(model);
    model->document().disconnect(this);
    model->document().scanner().setStopped(true);
    model->keeper().discard();
    pages_->removeWidget(model);
    tabs_->removeTab(tab);
    if (tabs_->count() == hardwareTab + 1) {
        showTab(startTab);
    }
    refresh();
    // A style sheet keeps rules for the inner parts of combo and spin boxes after they are gone. This empties its
    // cache.
    connect(model, &QObject::destroyed, this, [this] { style()->unpolish(qApp); }, Qt::QueuedConnection);
    deleteWhenIdle(model);
}

void MainWindow::closeCurrentTab() {
    if (ModelPage* model = modelAt(tabs_->currentIndex()); model != nullptr && mayClose(*model)) {
        closeModel(model);
    }
}

void MainWindow::showTab(int tab) {
    tabs_->setCurrentIndex(tab);
}

void MainWindow::stepTab(int step) {
    showTab((tabs_->currentIndex() + step + tabs_->count()) % tabs_->count());
}

void MainWindow::toggleLog() {
    logToggle_->click();
}

void MainWindow::resetLayout() {
    settings::resetLayout();
    showNormal();
    resize(usualSizeOn(*screen()));
    logToggle_->setChecked(false);
    for (ModelPage* model : findChildren<ModelPage*>()) {
        model->setRecipeShown(false);
    }
    std::ranges::for_each(findChildren<Splitter*>(), &Splitter::restore);
}

void MainWindow::forgetRecentModels() {
    settings::forgetRecentModels();
    refresh();
}

void MainWindow::closeEvent(QCloseEvent* event) {
    for (int tab = 0; tab < tabs_->count(); ++tab) {
        if (ModelPage* model = modelAt(tab); model != nullptr && !mayClose(*model)) {
            event->ignore();
            return;
        }
    }
    for (ModelPage* model : findChildren<ModelPage*>()) {
        model->keeper().discard();
    }
    settings::setLayout("geometry", saveGeometry());
}

void MainWindow::dragEnterEvent(QDragEnterEvent* event) {
    event->setAccepted(!droppedPaths(*event->mimeData()).isEmpty());
}

void MainWindow::dropEvent(QDropEvent* event) {
    constexpr qsizetype mostOpened = 8;
    // Accepting a proposed move would tell the file manager to delete the model.
    event->setDropAction(Qt::CopyAction);
    event->accept();
    for (const QString& path : droppedPaths(*event->mimeData()).mid(0, mostOpened)) {
        open(path);
    }
}

} // namespace ws
