#include "window/menus.h"

#include "common/file_dialogs.h"
#include "common/settings.h"
#include "common/theme.h"
#include "common/widgets.h"
#include "plots/plot.h"
#include "recipe/recipe_panel.h"
#include "window/action_search.h"
#include "window/main_window.h"
#include "window/manual_dialog.h"
#include "window/model_page.h"
#include "window/saver.h"

#include <QActionGroup>
#include <QApplication>
#include <QFileDialog>
#include <QKeyEvent>
#include <QMessageBox>
#include <QStatusTipEvent>

namespace ws {

Menus::Menus(MainWindow& window) : window_(window) {
    setAccessibleName("Menus");
    setSizePolicy(QSizePolicy::Fixed, QSizePolicy::Fixed);
    addFileMenu();
    addEditMenu();
    addViewMenu();
    addHelpMenu();
    connect(qApp, &QApplication::focusChanged, this, [this](QWidget* /*old*/, QWidget* now) {
        if (now != nullptr && (now->inherits("QLineEdit") || now->inherits("QPlainTextEdit"))) {
            now->installEventFilter(this);
        }
    });
}

bool Menus::eventFilter(QObject* watched, QEvent* event) {
    // On X11 a text box would keep these two for its Emacs keys.
    if (event->type() == QEvent::ShortcutOverride) {
        const QKeyCombination keys = static_cast<QKeyEvent*>(event)->keyCombination();
        if (keys == (Qt::CTRL | Qt::Key_D) || keys == (Qt::CTRL | Qt::Key_E)) {
            return true;
        }
    }
    return QMenuBar::eventFilter(watched, event);
}

void Menus::addForModel(QMenu& menu, const QString& text, const QKeySequence& keys,
                        std::function<void(ModelPage&)> act) {
    needModel_.append(menu.addAction(text, keys, this, [this, act = std::move(act)] {
        if (ModelPage* model = window_.currentModel()) {
            act(*model);
        }
    }));
}

template <typename Offer, typename Act>
void Menus::addForOffer(QMenu& menu, const QString& text, const QKeySequence& keys, const char* lack, Act act) {
    addForModel(menu, text, keys, [lack, act](ModelPage& model) {
        QWidget* focused = model.focusWidget();
        // The tree beside the Tensor page does not know which side of a recipe that page shows.
        const bool followsPage = std::is_same_v<Offer, OffersTensor> && model.page() == ModelPage::Page::Tensor;
        Offer* offer =
            offerAround<Offer>(focused != nullptr && focused->isVisible() && !followsPage ? focused : nullptr);
        offer = offer != nullptr ? offer : offerAround<Offer>(model.pageWidget());
        offer = offer != nullptr ? offer : offerWithin<Offer>(*model.pageWidget());
        offer = offer != nullptr ? offer : offerWithin<Offer>(model);
        if (offer == nullptr || !act(model, *offer)) {
            QStatusTipEvent tip(lack);
            QCoreApplication::sendEvent(&model, &tip);
        }
    });
}

void Menus::addFileMenu() {
    QMenu& file = *addMenu("&File");
    file.addAction("Open model &folder…", QKeySequence::Open, &window_, &MainWindow::chooseFolder);
    file.addAction("&Open file…", QKeySequence("Ctrl+Shift+O"), &window_, &MainWindow::chooseFile);
    recent_ = file.addMenu("Open rece&nt");
    addForModel(file, "Re&load", QKeySequence::Refresh, [](ModelPage& model) { model.document().reload(); });
    addForModel(file, "Co&mpare with…", QKeySequence("Ctrl+D"), &ModelPage::focusCompare);
    addForModel(file, "E&valuate, or stop", QKeySequence("Ctrl+Return"), &ModelPage::evaluate);
    needModel_.back()->setShortcuts({QKeySequence("Ctrl+Return"), QKeySequence("Ctrl+Enter")});
    file.addSeparator();
    addForModel(file, "Open &recipe…", {}, [](ModelPage& model) {
        if (const QString path = QFileDialog::getOpenFileName(&model, "Open a recipe", {}, "Recipes (*.json)");
            !path.isEmpty()) {
            model.document().loadRecipe(path);
            model.setRecipeShown(true);
        }
    });
    addForModel(file, "&Save recipe…", QKeySequence::Save, [this](ModelPage& model) { window_.saveRecipe(model); });
    addForModel(file, "&Export…", QKeySequence("Ctrl+E"), &ModelPage::showExport);
    addForModel(file, "&Write report…", {}, &ModelPage::writeReport);
    file.addSeparator();
    addForOffer<Plot>(file, "Save &plot as PNG or PDF…", {}, "There is no plot on this page.",
                      [](ModelPage& model, Plot& plot) {
                          model.saver().savePlot(plot);
                          return true;
                      });
    addForOffer<OffersTable>(file, "Save &table as CSV…", {}, "There is no table on this page.",
                             [](ModelPage& model, OffersTable& table) {
                                 model.saver().saveTable(table);
                                 return true;
                             });
    addForOffer<OffersTensor>(file, "Save tensor as .np&y…", {}, "Choose a tensor first.",
                              [](ModelPage& model, OffersTensor& source) {
                                  const bool isChosen = source.shownTensor() != nullptr;
                                  if (isChosen) {
                                      model.saver().saveTensor(source);
                                  }
                                  return isChosen;
                              });
    file.addSeparator();
    file.addAction("&Close model", QKeySequence("Ctrl+W"), &window_, &MainWindow::closeCurrentTab);
    file.addAction("&Quit", QKeySequence("Ctrl+Q"), &window_, &MainWindow::close);
}

void Menus::addEditMenu() {
    QMenu& edit = *addMenu("&Edit");
    QAction* undo = history_.createUndoAction(this);
    QAction* redo = history_.createRedoAction(this);
    undo->setShortcut(QKeySequence::Undo);
    redo->setShortcuts({QKeySequence("Ctrl+Shift+Z"), QKeySequence("Ctrl+Y")});
    edit.addActions({undo, redo});
    QMenu& steps = *edit.addMenu("Add a &step");
    for (size_t kind = 0; const QString& label : RecipePanel::stepLabels()) {
        addForModel(steps, label, {}, [kind](ModelPage& model) {
            model.setRecipeShown(true);
            model.findChild<RecipePanel*>()->addStep(kind);
        });
        ++kind;
    }
    edit.addSeparator();
    addForOffer<OffersText>(edit, "&Copy name or value", QKeySequence::Copy, "There is nothing to copy.",
                            [](ModelPage&, OffersText& text) {
                                text.copy();
                                return true;
                            });
    addForModel(edit, "&Find", QKeySequence::Find, &ModelPage::focusSearch);
    addForModel(edit, "&Go to an entry", QKeySequence("Ctrl+G"), &ModelPage::focusGoTo);
    edit.addSeparator();
    edit.addAction("Search &actions…", QKeySequence("Ctrl+Shift+P"), this,
                   [this] { (new ActionSearch(*this, &window_))->open(); });
}

void Menus::addViewMenu() {
    QMenu& view = *addMenu("&View");
    for (size_t page = 0; page < ModelPage::pageNames.size(); ++page) {
        // There are more pages than digits.
        const QString keys = page == 0 ? "Ctrl+M" : page > 10 ? "Ctrl+J" : QString("Ctrl+%1").arg(page % 10);
        addForModel(view, ModelPage::pageNames[page], QKeySequence(keys),
                    [page](ModelPage& model) { model.showPage(static_cast<ModelPage::Page>(page)); });
    }
    addForModel(view, "&Recipe", QKeySequence("Ctrl+R"), &ModelPage::toggleRecipe);
    view.addSeparator();
    view.addAction("&Start page", QKeySequence("Ctrl+T"), this, [this] { window_.showTab(MainWindow::startTab); });
    view.addAction("Hard&ware", QKeySequence("Ctrl+H"), this, [this] { window_.showTab(MainWindow::hardwareTab); });
    view.addAction("&Next tab", this, [this] { window_.stepTab(1); })
        ->setShortcuts({QKeySequence("Ctrl+Tab"), QKeySequence("Ctrl+PgDown")});
    view.addAction("&Previous tab", this, [this] { window_.stepTab(-1); })
        ->setShortcuts({QKeySequence("Ctrl+Shift+Tab"), QKeySequence("Ctrl+PgUp")});
    view.addAction("&Log", QKeySequence("Ctrl+L"), &window_, &MainWindow::toggleLog);
    view.addSeparator();
    auto* palettes = new QActionGroup(this);
    for (const bool isDark : {true, false}) {
        QAction* action =
            view.addAction(isDark ? "&Dark palette" : "L&ight palette", this, [isDark] { theme::setDark(isDark); });
        action->setCheckable(true);
        action->setChecked(theme::isDark() == isDark);
        palettes->addAction(action);
    }
    view.addAction("Reset the la&yout", &window_, &MainWindow::resetLayout);
}

void Menus::addHelpMenu() {
    QMenu& help = *addMenu("&Help");
    help.addAction("&Manual", QKeySequence("F1"), this, [this] {
        manual_ = manual_ ? manual_.data() : new ManualDialog(&window_);
        manual_->show();
        manual_->raise();
    });
    help.addAction("&Keyboard shortcuts", this, [this] { (new ActionSearch(*this, &window_))->open(); });
    help.addAction("&About Weightscope", this, [this] {
        QMessageBox about(QMessageBox::NoIcon, "About Weightscope",
                          QString("Weightscope %1, with Qt %2.\nIt inspects, prunes and quantizes neural networks.")
                              .arg(QApplication::applicationVersion(), qVersion()),
                          QMessageBox::Close, &window_);
        about.setIconPixmap(theme::logo(48));
        about.exec();
    });
}

void Menus::refresh() {
    ModelPage* model = window_.currentModel();
    for (QAction* action : needModel_) {
        action->setEnabled(model != nullptr);
    }
    history_.setActiveStack(model != nullptr ? &model->document().undoStack() : nullptr);
    // One of these may be the action that is running.
    for (QAction* action : recent_->actions()) {
        recent_->removeAction(action);
        action->deleteLater();
    }
    for (const QString& path : settings::recentModels()) {
        recent_->addAction(shown(path.toStdString()).replace('&', "&&"), this, [this, path] { window_.open(path); });
    }
    recent_->setEnabled(!recent_->isEmpty());
    recent_->addSeparator();
    recent_->addAction("Clear the list", &window_, &MainWindow::forgetRecentModels);
}

} // namespace ws
