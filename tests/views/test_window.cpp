#include "views/driver.h"

#include "base/system.h"
#include "common/theme.h"
#include "common/widgets.h"
#include "edit/recipe_file.h"

#include <QAbstractButton>
#include <QApplication>
#include <QLabel>
#include <QSplitter>
#include <QTabBar>
#include <QTextBrowser>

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
        forEachPage([this] { verifyFitsSmallScreen(); });
    }

    void everyPageFitsASmallScreenBesideAnyRecipe() {
        open(sampleModelFolder());
        model().setRecipeShown(true);
        // Tiny values have the longest figures, and many dimensions the most controls.
        std::vector<float> tiny = normalValues(int64_t{4} * 32 * 64, 1);
        std::ranges::for_each(tiny, [](float& value) { value = -1e-5F - std::abs(value) * 1e-7F; });
        const std::array recipes{Recipe{{{PruneStep{.amount = {0.3}}}, {PadStep()}, {QuantizeStep{"q4_k_m"}}}},
                                 Recipe{{{QuantizeStep{"nf4"}}}}};
        for (const Recipe& recipe : recipes) {
            document().setRecipe(recipe, "Set");
            for (const char* page : ModelPage::pageNames) {
                click(QString("page") + page);
                verifyFitsSmallScreen();
                QVERIFY2(!QTest::currentTestFailed(), page);
            }
            if (&recipe == recipes.data()) {
                open({{std::string(200, 'a') + ".weight", tensorOf({128, 64}, tiny)},
                      {"stack", tensorOf({4, 32, 64}, tiny)}});
                model().setRecipeShown(true);
            }
        }
    }

    void aPageThatNeedsMoreRoomScrolls() {
        open({{"w", normalTensor({2, 2, 2, 2, 2, 2, 2, 2}, 1)}});
        window().resize(1280, 720);
        model().setRecipeShown(true);
        click("pageValues");
        pick("sheetLayout", "Slice");
        QVERIFY(find("modelColumns")->width() > 1280);
        QCOMPARE(window().size().expandedTo(window().minimumSizeHint()), QSize(1280, 720));
    }

    void theChoiceInADropDownIsHighlightedAndWhole() {
        open(sampleModelFolder());
        click("pagePlan");
        for (const bool isDark : {false, true}) {
            theme::setDark(isDark);
            auto* picker = find<QComboBox>("planCacheType");
            picker->addItem(QString(60, 'W'));
            picker->showPopup();
            const QAbstractItemView& list = *picker->view();
            QVERIFY(list.viewport()->width() >= list.sizeHintForColumn(0));
            const QImage picture = list.viewport()->grab().toImage();
            const auto colourOfRow = [&](int row) {
                return picture.pixelColor(picture.width() - 6,
                                          list.visualRect(list.model()->index(row, 0)).center().y());
            };
            QVERIFY(std::abs(colourOfRow(0).lightness() - colourOfRow(1).lightness()) > 60);
            picker->hidePopup();
        }
    }

    void anErrorStartsWithAShortName() {
        const QString folder = pathOf("a folder with a very long name/runs");
        QVERIFY(QDir().mkpath(folder));
        writeFile((folder + "/m.safetensors").toStdString(), "no");
        open((folder + "/m.safetensors").toStdString());
        QVERIFY(text("openError").startsWith("runs/m.safetensors: "));
        VERIFY_CONTAINS(find("openError")->toolTip(), folder);
        QCOMPARE(
            withShortPath("/home/someone/.cache/huggingface/hub/models--org--name/snapshots/0a1b/config.json: bad"),
            "org/name/config.json: bad");
    }

    void theHelpMenuShowsTheManual() {
        trigger("Manual");
        VERIFY_CONTAINS(find<QTextBrowser>("manual")->toPlainText(), "weightscope inspect");
        Q_EMIT find<QTextBrowser>("manual")->anchorClicked(QUrl("docs/architecture.md"));
        VERIFY_CONTAINS(find<QTextBrowser>("manual")->toPlainText(), "core/");
        trigger("Manual");
        QCOMPARE(window().findChildren<QTextBrowser*>("manual").size(), 1);
        find("manual")->window()->close();
        willAnswer("Close");
        trigger("About");
    }

    void noPageHasANameThatStartsAnother() {
        for (const QString name : ModelPage::pageNames) {
            QCOMPARE(std::ranges::count_if(ModelPage::pageNames,
                                           [&](const QString& other) { return other.startsWith(name); }),
                     1);
        }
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
