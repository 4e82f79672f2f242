#include "monkey.h"

#include "common/widgets.h"
#include "plots/plot.h"
#include "window/model_page.h"

#include <QTest>
#include <QtWidgets>

namespace ws::test {
namespace {

const QStringList texts{"",          "0",       "1",      "-1",       "3",       "64",     "50%",
                        "0.3",       "100%",    "2:4",    "1,1",      "1e9",     "nan",    "99999999999999999999",
                        "*",         "*.mlp.*", "*.0.*",  "model.",   "lm_head", "[",      "role:linear",
                        "<b>a</b> ", "out",     "out.pt", "out.gguf", "The sky", "absent", "out.safetensors"};
const QStringList otherFiles{"recipe.json", "story.txt", "saved", "absent"};
constexpr std::array keys{Qt::Key_Up,   Qt::Key_Down, Qt::Key_Left, Qt::Key_Right,    Qt::Key_Return, Qt::Key_Space,
                          Qt::Key_Home, Qt::Key_End,  Qt::Key_Plus, Qt::Key_PageDown, Qt::Key_Minus,  Qt::Key_Escape};

template <typename... Kinds>
bool isAny(const QWidget* widget) {
    return ((dynamic_cast<const Kinds*>(widget) != nullptr) || ...);
}

bool canBeWorked(const QWidget* widget) {
    return widget->isVisible() && widget->isEnabled() &&
           isAny<QAbstractButton, QComboBox, QAbstractSlider, QLineEdit, QAbstractItemView, QPlainTextEdit, QTextEdit,
                 QTabBar, QSplitterHandle, Plot>(widget);
}

QString nameOf(const QWidget& widget) {
    return QString(widget.metaObject()->className()) + " " + widget.objectName();
}

} // namespace

Monkey::Monkey(MainWindow& window, const QString& home, QStringList models, unsigned seed)
    : window_(window), home_(home), models_(std::move(models)), random_(seed) {}

int Monkey::below(qsizetype limit) {
    return static_cast<int>(random_() % static_cast<size_t>(std::max<qsizetype>(limit, 1)));
}

void Monkey::note(const char* kind, const QString& detail) {
    ++counts_[kind];
    qDebug("%s %s", kind, qPrintable(detail));
}

void Monkey::noteResults() {
    for (const QLabel* label : window_.findChildren<QLabel*>()) {
        if (label->isVisible() && !label->text().isEmpty()) {
            counts_["saw an export"] += static_cast<int>(label->objectName() == "exportSuccess");
            counts_["saw an evaluation"] += static_cast<int>(label->objectName().endsWith("Report"));
        }
    }
}

void Monkey::act() {
    noteResults();
    QWidget* dialog = QApplication::activeModalWidget();
    if (QWidget* popup = QApplication::activePopupWidget()) {
        answerPopup(*popup);
    } else if (auto* files = qobject_cast<QFileDialog*>(dialog)) {
        answerFileDialog(*files);
    } else if (dialog != nullptr && dialog->inherits("ws::ExportDialog") && exportPatience_-- > 0) {
        seeExportThrough(*dialog);
    } else if (dialog != nullptr && below(8) == 0) {
        note("dismiss", nameOf(*dialog));
        dialog->close();
    } else if (dialog != nullptr) {
        pokeWithin(*dialog);
    } else if (below(window_.currentModel() != nullptr ? 60 : 3) == 0) {
        const QString model = oneOf(models_);
        note("open", model);
        window_.open(model);
    } else if (window_.currentModel() != nullptr && below(5) < 2) {
        actOnModel();
    } else {
        pokeWithin(window_);
    }
}

void Monkey::actOnModel() {
    ModelPage& model = *window_.currentModel();
    const int choice = below(40);
    if (choice < 8) {
        model.setRecipeShown(true);
        auto* add = model.findChild<QPushButton*>(oneOf(QStringList{"addPrune", "addPad", "addQuantize", "addOther"}));
        note("edit", add->objectName());
        add->click();
    } else if (choice < 15) {
        note(choice < 13 && model.document().undoStack().canUndo() ? "undo" : "redo");
        trigger(model.document().undoStack().canUndo() && choice < 13 ? "Undo" : "Redo");
    } else if (choice < 21) {
        const bool isRunning = model.findChild<QPushButton*>("evaluateRun") != nullptr &&
                               model.findChild<QPushButton*>("evaluateRun")->text().startsWith("Stop");
        note(isRunning ? "cancel" : "evaluate");
        trigger("Evaluate, or stop");
    } else if (choice < 22) {
        note("close");
        trigger("Close model");
    } else if (choice < 24) {
        note("export");
        exportPatience_ = below(3) == 0 ? 60 : 0;
        trigger("Export");
    } else if (choice < 31) {
        const char* page = oneOf(ModelPage::pageNames);
        note("page", page);
        model.findChild<QPushButton*>(QString("page") + page)->click();
    } else {
        trigger({});
    }
}

/// Left to chance, it would hardly ever wait for one.
void Monkey::seeExportThrough(const QWidget& dialog) {
    for (const char* ending : {"exportRefusal", "exportError", "exportSuccess"}) {
        exportPatience_ = dialog.findChild<QLabel*>(ending)->isVisible() ? 0 : exportPatience_;
    }
    auto* replace = dialog.findChild<QPushButton*>("replaceExport");
    (replace->isVisible() ? replace : dialog.findChild<QPushButton*>("startExport"))->click();
}

void Monkey::trigger(const QString& start) {
    QList<QAction*> actions;
    for (const QMenu* menu : window_.findChild<QMenuBar*>()->findChildren<QMenu*>()) {
        actions += menu->actions();
    }
    actions.removeIf([&](const QAction* action) {
        const QString text = action->text().remove('&');
        return !action->isEnabled() || text.isEmpty() || !text.startsWith(start) || text == "Quit";
    });
    if (!actions.isEmpty()) {
        QAction* action = oneOf(actions);
        note("menu", action->text());
        action->trigger();
    }
}

void Monkey::answerPopup(QWidget& popup) {
    note("popup", nameOf(popup));
    if (auto* menu = qobject_cast<QMenu*>(&popup); menu != nullptr && !menu->isEmpty() && below(4) > 0) {
        menu->setActiveAction(oneOf(menu->actions()));
        QTest::keyClick(menu, Qt::Key_Return);
    } else {
        popup.close();
    }
}

void Monkey::answerFileDialog(QFileDialog& dialog) {
    if (below(4) == 0) {
        note("dismiss", dialog.windowTitle());
        dialog.close();
        return;
    }
    const QString path = home_.filePath(below(2) == 0 ? oneOf(models_) : oneOf(otherFiles));
    note("choose", dialog.windowTitle() + ": " + path);
    dialog.findChild<QLineEdit*>("fileNameEdit")->setText(path);
    static_cast<QDialog&>(dialog).accept();
}

void Monkey::pokeWithin(QWidget& top) {
    QList<QWidget*> widgets = top.findChildren<QWidget*>();
    widgets.removeIf(std::not_fn(canBeWorked));
    if (!widgets.isEmpty()) {
        poke(*oneOf(widgets));
    }
}

void Monkey::poke(QWidget& widget) {
    note("poke", nameOf(widget));
    if ((widget.focusPolicy() & Qt::ClickFocus) != 0) {
        const QPointer<QWidget> alive = &widget;
        widget.setFocus(Qt::MouseFocusReason);
        if (alive.isNull()) {
            return;
        }
    }
    if (auto* button = qobject_cast<QAbstractButton*>(&widget)) {
        button->click();
    } else if (auto* picker = qobject_cast<QComboBox*>(&widget)) {
        const int index = below(picker->count());
        if (picker->model()->index(index, 0).flags().testFlag(Qt::ItemIsEnabled)) {
            picker->setCurrentIndex(index);
            Q_EMIT picker->activated(index);
        }
    } else if (isAny<QLineEdit>(&widget) || (isAny<QPlainTextEdit, QTextEdit>(&widget) && below(3) == 0)) {
        type(widget);
    } else if (const auto* area = qobject_cast<QAbstractScrollArea*>(&widget)) {
        pokeSurface(*area->viewport(), widget);
    } else {
        QWidget* inner = widget.childAt(pointIn(widget));
        pokeSurface(inner != nullptr && isAny<Plot>(&widget) ? *inner : widget, widget);
    }
}

void Monkey::pokeSurface(QWidget& surface, QWidget& takesKeys) {
    const QPoint place = pointIn(surface);
    const QPoint onScreen = surface.mapToGlobal(place);
    const int choice = below(12);
    if (choice < 6) {
        drag(surface, place, choice < 4 ? place : pointIn(surface));
    } else if (choice == 6) {
        QTest::mouseDClick(&surface, Qt::LeftButton, {}, place);
    } else if (choice == 7) {
        QWheelEvent wheel(place, onScreen, {}, {0, 120 * (below(13) - 6)}, {}, {}, Qt::NoScrollPhase, false);
        QApplication::sendEvent(&surface, &wheel);
    } else if (choice == 8) {
        QMouseEvent move(QEvent::MouseMove, place, onScreen, {}, {}, {});
        QApplication::sendEvent(&surface, &move);
    } else if (choice == 9) {
        QContextMenuEvent menu(QContextMenuEvent::Mouse, place, onScreen);
        QApplication::sendEvent(&surface, &menu);
    } else {
        QTest::keyPress(&takesKeys, oneOf(keys));
    }
}

void Monkey::drag(QWidget& widget, QPoint from, QPoint to) {
    const QPointer<QWidget> alive = &widget;
    QTest::mousePress(&widget, Qt::LeftButton, {}, from);
    if (!alive.isNull() && to != from) {
        QMouseEvent move(QEvent::MouseMove, to, widget.mapToGlobal(to), {}, Qt::LeftButton, {});
        QApplication::sendEvent(&widget, &move);
    }
    if (!alive.isNull()) {
        QTest::mouseRelease(&widget, Qt::LeftButton, {}, to);
    }
}

void Monkey::type(QWidget& box) {
    const QString text = below(5) == 0 ? oneOf(models_) : oneOf(texts);
    note("type", text);
    const QPointer<QWidget> alive = &box;
    QTest::keyClick(&box, Qt::Key_A, Qt::ControlModifier);
    QTest::keyClick(&box, Qt::Key_Delete);
    for (const QChar letter : below(4) > 0 ? text + "\r" : text) {
        if (!alive.isNull() && box.isVisible()) {
            QTest::keyPress(&box, letter.toLatin1());
        }
    }
}

QPoint Monkey::pointIn(const QWidget& widget) {
    // To Qt Test, (0, 0) is the middle.
    return {1 + below(widget.width() - 1), 1 + below(widget.height() - 1)};
}

bool Monkey::tidyUp() {
    QWidget* dialog = QApplication::activeModalWidget();
    const auto* question = qobject_cast<QMessageBox*>(dialog);
    if (QWidget* popup = QApplication::activePopupWidget()) {
        popup->close();
    } else if (question != nullptr && question->button(QMessageBox::Discard) != nullptr) {
        question->button(QMessageBox::Discard)->click();
    } else if (dialog != nullptr) {
        dialog->close();
    } else if (window_.findChild<QTabBar*>("tabs")->count() > MainWindow::hardwareTab + 1) {
        window_.showTab(MainWindow::hardwareTab + 1);
        window_.closeCurrentTab();
    } else {
        return window_.findChild<ModelPage*>() != nullptr;
    }
    return true;
}

} // namespace ws::test
