#include "views/driver.h"

#include "base/system.h"
#include "common/theme.h"
#include "edit/recipe_file.h"

#include <QAbstractButton>
#include <QApplication>
#include <QLabel>
#include <QSplitter>
#include <QTabBar>

using namespace ws;
using namespace ws::test;

class HabitsTest : public WindowTest {
    Q_OBJECT

    int tabCount() { return find<QTabBar>("tabs")->count(); }
    static std::map<std::string, TensorPtr> small() { return {{"fc.weight", normalTensor({4, 5}, 1)}}; }

    void forEachPage(const std::function<void()>& check) {
        open(sampleModelFolder());
        click("recipeToggle");
        trigger("Prune single weights");
        click("pageCompare");
        type("comparePath", QString::fromStdString(sampleModelFolder()) + "\r");
        for (const char* page : ModelPage::pageNames) {
            click(QString("page") + page);
            check();
            QVERIFY2(!QTest::currentTestFailed(), page);
        }
    }

private Q_SLOTS:
    void eachModelHasATabAndOpensOnce() {
        open(sampleModelFolder());
        open(small());
        QCOMPARE(tabCount(), 4);
        QCOMPARE(window().windowTitle(), "m.safetensors – Weightscope");
        open(sampleModelFolder());
        QCOMPARE(tabCount(), 4);
        QVERIFY(number("totalParameters") > 20);
        press("Ctrl+Tab");
        QCOMPARE(number("totalParameters"), 20);
        press("Ctrl+W");
        QCOMPARE(tabCount(), 3);
        click("closeTab");
        QVERIFY(find("openSample")->isVisible());
    }

    void aModelOpensByDropOrDialogAndIsRemembered() {
        writeSafetensors(bench().job, bench().path("m.safetensors"), small());
        drop(window(), QString::fromStdString(sampleModelFolder()));
        willChooseFile(pathOf("m.safetensors"));
        trigger("Open file");
        QCOMPARE(tabCount(), 4);
        restart();
        QCOMPARE(column("recentModels"), (QStringList{"m.safetensors", "toy-llama"}));
        clickCell("recentModels", 0);
        QCOMPARE(number("totalParameters"), 20);
        trigger("Clear the list");
        QCOMPARE(column("recentModels"), QStringList());
    }

    void aModelCanBeClosedInTheMiddleOfItsScan() {
        std::map<std::string, TensorPtr> tensors;
        for (const char* name : {"a.weight", "b.weight", "c.weight"}) {
            tensors[name] = normalTensor({1024, 1024}, 1, DType::BF16);
        }
        writeSafetensors(bench().job, bench().path("m.safetensors"), tensors);
        std::optional<HeldWorkers> held(std::in_place, bench().job);
        open(bench().path("m.safetensors"));
        const std::shared_ptr<ModelScan> scan = document().listed()->scan;
        const std::weak_ptr<const Model> opened = document().opened()->model;
        QVERIFY(find("stopScan")->isVisible());
        model().showPage(ModelPage::Page::Tensor);
        QTest::qWait(20);
        model().showPage(ModelPage::Page::Health);
        const QPointer<ModelPage> page = &model();
        window().closeCurrentTab();
        QCOMPARE(tabCount(), 2);
        held.reset();
        QTRY_VERIFY(page.isNull());
        QVERIFY(!scan->isDone());
        QCOMPARE(opened.use_count(), 1); // The scan above is all that still holds it.

        open(bench().path("m.safetensors"));
        finishScan();
        QVERIFY(document().listed()->scan->isDone());
    }

    void aModelCanBeClosedWhileItOpens() {
        window().open(QString::fromStdString(sampleModelFolder()));
        window().closeCurrentTab();
        settle();
        QCOMPARE(tabCount(), 2);
        QCOMPARE(column("recentModels"), QStringList());
    }

    void closingWithAnUnsavedRecipeAsks() {
        open(small());
        press("Ctrl+R");
        trigger("Prune single weights");
        const Recipe recipe = document().recipe();
        willAnswer("Cancel");
        QVERIFY(!window().close());
        willAnswer("Save", pathOf("kept"));
        trigger("Close model");
        QCOMPARE(tabCount(), 2);
        QVERIFY(loadRecipe(bench().path("kept.json")).recipe == recipe);

        open(bench().path("m.safetensors"));
        trigger("Prune single weights");
        willAnswer("Discard");
        trigger("Close model");
        QCOMPARE(tabCount(), 2);
    }

    void aStepCanBeAddedFromTheMenu() {
        open(small());
        for (const char* words : {"add quantize\r", "add quantize\r", "add prune\r"}) {
            press("Ctrl+Shift+P");
            type("actionSearch", words);
        }
        QCOMPARE(document().recipe().steps.size(), 2U);
        QVERIFY(std::holds_alternative<PruneStep>(document().recipe().steps[0].edit));
        QVERIFY(find("pruneAmount")->isVisible());
    }

    void anActionCanBeFoundByName() {
        open(small());
        press("Ctrl+Shift+P");
        type("actionSearch", "view heal\r");
        QCOMPARE(model().page(), ModelPage::Page::Health);
        press("Ctrl+2");
        QCOMPARE(model().page(), ModelPage::Page::Tensors);
    }

    void thePaletteAndLayoutAreRemembered() {

        open(sampleModelFolder());
        QVERIFY(theme::isDark());
        trigger("Light palette");
        window().resize(1300, 730);
        settle();
        const auto treeWidth = [this] { return find<QSplitter>("modelColumns")->sizes().front(); };
        const int usual = treeWidth();
        QSplitterHandle* handle = find<QSplitter>("modelColumns")->handle(1);
        handle->setObjectName("handle");
        drag("handle", {2, 50}, {102, 50});
        const int widened = treeWidth();
        QVERIFY(widened > usual + 90);
        QVERIFY(window().close());

        restart();
        open(sampleModelFolder());
        QCOMPARE(find("depthPlot")->grab().toImage().pixelColor(0, 0), QColor(Qt::white));
        QCOMPARE(window().size(), QSize(1300, 730));
        QCOMPARE(treeWidth(), widened);
        trigger("Reset the layout");
        QCOMPARE(treeWidth(), usual);
    }

    void everyPageFitsASmallScreen() {
        forEachPage([this] {
            // Less a title bar and a task bar.
            QVERIFY(window().minimumSizeHint().width() <= 1280);
            QVERIFY(window().minimumSizeHint().height() <= 720 - 70);
        });
    }

    void everyControlHasANameAndIsReachedByTheTabKey() {
        forEachPage([this] {
            QSet<QWidget*> reached;
            for (int step = 0; step < 80; ++step) {
                QTest::keyClick(window().windowHandle(), Qt::Key_Tab);
                reached.insert(QApplication::focusWidget());
            }
            for (QWidget* widget : window().findChildren<QWidget*>()) {
                if (!widget->isVisible() || !widget->isEnabled() || (widget->focusPolicy() & Qt::TabFocus) == 0 ||
                    widget->focusProxy() != nullptr) {
                    continue;
                }
                const QString what = widget->objectName() + " " + widget->metaObject()->className();
                const auto* button = qobject_cast<QAbstractButton*>(widget);
                QVERIFY2(!widget->accessibleName().isEmpty() || (button != nullptr && !button->text().isEmpty()),
                         qPrintable(what));
                // The arrow keys move within a group of buttons.
                QVERIFY2(reached.contains(widget) || (button != nullptr && button->group() != nullptr),
                         qPrintable(what));
            }
        });
    }
};

REGISTER_TEST(HabitsTest)
#include "test_window.moc"
