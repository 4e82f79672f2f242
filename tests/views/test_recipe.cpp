#include "views/driver.h"

#include "analysis/pictures/heatmap.h"
#include "base/system.h"
#include "base/text.h"
#include "common/theme.h"
#include "export/export_dialog.h"
#include "plots/line_plot.h"
#include "quantize/tradeoff_pane.h"
#include "support/engine.h"
#include "tensor/tensor_view.h"

#include <QCheckBox>
#include <QComboBox>
#include <QPlainTextEdit>
#include <QProgressBar>
#include <QPushButton>
#include <QSlider>
#include <QStandardItemModel>

using namespace ws;
using namespace ws::test;

class RecipeTest : public WindowTest {
    Q_OBJECT

    TensorContent content() { return find<TensorView>()->content().value_or(TensorContent()); }

    void openWithRecipe(const fs::path& path) {
        open(path);
        click("pageValues");
        model().setRecipeShown(true);
        settle();
    }

    void dragSliderBy(const std::vector<double>& shares) {
        auto* slider = find<QSlider>("pruneSlider");
        constexpr int handle = 14;
        const auto at = [&](double share) {
            return QPoint(handle / 2 + qRound(share * (slider->width() - handle)), slider->height() / 2);
        };
        const double start = slider->value() / 100.0;
        QTest::mousePress(slider, Qt::LeftButton, {}, at(start));
        for (const double share : shares) {
            const QImage heatmap = find("heatmap")->grab().toImage();
            const QImage histogram = find("histogram")->grab().toImage();
            QTest::mouseMove(slider, at(start + share));
            settle();
            QVERIFY(find("heatmap")->grab().toImage() != heatmap);
            QVERIFY(find("histogram")->grab().toImage() != histogram);
        }
        QTest::mouseRelease(slider, Qt::LeftButton, {}, at(start + shares.back()));
    }

    void startExport(const QString& path) {
        click("export");
        type("exportPath", path);
        QTRY_VERIFY_WITH_TIMEOUT(find("startExport")->isEnabled(), patience);
        click("startExport");
    }

private Q_SLOTS:
    void theWholeJob() {
        click("openSample");
        click("recipeToggle");
        const ModelPtr source = document().opened()->model;
        QCOMPARE(number("totalParameters"), countParameters(*source).total);
        QCOMPARE(text("trainableParameters"), text("totalParameters"));
        const Weight& weight = source->require("model.layers.1.mlp.up_proj.weight");
        choose(weight.name.c_str());
        finishScan();
        QCOMPARE(content().summary.statistics.finite, weight.values->elements());

        trigger("Prune single weights");
        dragSliderBy({0.1, 0.2});
        const int percent = find<QSlider>("pruneSlider")->value();
        QVERIFY(percent >= 38 && percent <= 42);
        QCOMPARE(content().summary.statistics.zeros, Amount{percent / 100.0}.of(weight.values->elements()));
        QCOMPARE(text("resultZeros"), QString("%1.0%").arg(percent));

        // The whole drag is one step of undo, and neither way reads the file again.
        const int64_t readBefore = bytesRead(*source);
        click("undo");
        QCOMPARE(text("tensorZeros"), "20.0%");
        press("Ctrl+Shift+Z");
        QCOMPARE(text("tensorZeros"), QString("%1.0%").arg(percent));
        QCOMPARE(bytesRead(*source), readBefore);

        type("pruneAmount", "15%\r");
        click("addQuantize");
        click("addPad");
        type("padSize", "1000\r");
        QCOMPARE(document().recipe().steps.back().summary(),
                 hasEngine() ? "Quantize to NF4 with error feedback" : "Quantize to NF4");
        VERIFY_CONTAINS(text("recipeNotes"), ",000 tokens");
        QVERIFY(text("resultRmse").toDouble() > 0);

        startExport(pathOf("export"));
        QTRY_VERIFY_WITH_TIMEOUT(text("exportSuccess").startsWith("Wrote"), patience);
        const ModelPtr exported = openModel(bench().job, bench().path("export"));
        QCOMPARE(weightFileBytes(*exported), document().plan()->bytes());
        QCOMPARE(text("resultSize"), formatBytes(weightFileBytes(*exported)).c_str());
        const Heatmap previewed = *content().picture.map;
        const auto written = heatmapOf(bench().job, *exported->require(weight.name).values, previewed.region,
                                       static_cast<int>(previewed.width), static_cast<int>(previewed.height));
        QVERIFY(std::ranges::equal(previewed.cells, written->cells, {}, &Heatmap::Cell::peak, &Heatmap::Cell::peak));
        click("closeExport");
        click("logToggle");
        QTRY_VERIFY(find<QPlainTextEdit>("log")->toPlainText().contains("Wrote"));
    }

    void eachMethodHasItsOwnSettings() {
        openWithRecipe(sampleModelFolder());
        trigger("Prune single weights");
        QVERIFY(content().threshold > 0 && !content().isEstimate && !document().outcome()->isEstimate);
        pick("pruneMethod", "N:M");
        type("prunePattern", "1:4\r");
        QCOMPARE(text("resultZeros"), "75.0%");
        pick("pruneMethod", "Weakest channels");
        type("pruneAmount", "32\r");
        type("pruneNorm", "inf\r");
        type("pruneDimension", "-2\r");
        type("pruneDimension", "junk\r");
        QCOMPARE(document().recipe().steps[0].summary(), "Prune 32 of the channels of dimension -2 by Linf norm");
        QCOMPARE(text("tensorZeros"), "25.0%");
        pick("pruneMethod", "Random entries");
        type("pruneSeed", "7\r");
        QCOMPARE(content().summary.statistics.zeros, 32);
        const int64_t baked = document().plan()->bytes();
        click("keepMasks");
        QVERIFY(document().plan()->bytes() > baked * 3 / 2);
    }

    void aStepTakesTheSelectionAndListsWhatItTouches() {
        openWithRecipe(sampleModelFolder());
        trigger("Prune single weights");
        QCOMPARE(find<QPushButton>("showTouched")->text(), "Touches 28 tensors");
        choose("model.layers.2.mlp.up_proj.weight");
        press("Shift+Up");
        click("useSelection");
        click("showTouched");
        QCOMPARE(column("touchedTensors"),
                 (QStringList{"model.layers.2.mlp.gate_proj.weight", "model.layers.2.mlp.up_proj.weight"}));
    }

    void stepsCanBeReordered() {
        open({{"fc.weight", tensorOf({1, 2}, {1, 2})}});
        click("recipeToggle");
        click("addPad");
        pick("padSubject", "Dimension");
        type("padSize", "2\r");
        trigger("Prune single weights");
        type("pruneAmount", "50%\r");
        const auto values = [this] { return floatsOf(bench().job, *document().edited()->weights[0].values); };
        QCOMPARE(values(), (std::vector<float>{1, 2, 0, 0}));
        click("moveStepDown");
        QCOMPARE(values(), (std::vector<float>{0, 2, 0, 0}));
        click("undo");
        QCOMPARE(values(), (std::vector<float>{1, 2, 0, 0}));
    }

    void theCurveGivesTheErrorAndSetsTheAmount() {
        open({{"fc.weight", tensorOf({1, 2}, {3, 4}, DType::BF16)}});
        click("recipeToggle");
        trigger("Prune single weights");
        const LinePlot::Series curve = find<LinePlot>("pruningCurve")->series().front();
        QCOMPARE(curve.x[10], 50.0);
        QCOMPARE(curve.y[10], 60.0);
        find("pruningCurve")->setFocus();
        for (const char* key : {"Right", "Right", "Return"}) {
            press(key);
        }
        QCOMPARE(document().recipe().steps[0].summary(), "Prune 5% of each tensor");
    }

    void aThresholdThatEmptiesALayerIsWarnedOf() {
        open({{"a.weight", tensorOf({1, 2}, {1, 2})}, {"b.weight", tensorOf({1, 2}, {3, 4})}});
        click("recipeToggle");
        trigger("Prune single weights");
        type("pruneAmount", "50%\r");
        QCOMPARE(text("recipeWarnings"), "");
        click("pruneGlobal");
        VERIFY_CONTAINS(text("recipeWarnings"), "nearly empties a.weight");
    }

    void paddingIsDrawnWhereItIs() {
        open({{"fc.weight", tensorOf({2, 2}, {0, 0, 0, 0})}});
        click("pageValues");
        click("recipeToggle");
        click("addPad");
        pick("padSubject", "Dimension");
        type("padSize", "4\r");
        const auto isTinted = [this](double down) {
            const QImage picture = find("heatmap")->grab().toImage();
            const QColor colour = picture.pixelColor(picture.width() / 3, qRound(down * picture.height()));
            return colour.red() > colour.blue();
        };
        QVERIFY(!isTinted(0.05) && isTinted(0.8));
        click("padFirst");
        QVERIFY(isTinted(0.05) && !isTinted(0.8));
    }

    void theStructureCanBeEditedAndExported() {
        openWithRecipe(sampleModelFolder());
        trigger("Prune channels");
        type("narrowAmount", "20\r");
        QTRY_VERIFY_WITH_TIMEOUT(text("resultRemoved").contains("20 of the 320 hidden channels in 4 MLPs"), patience);
        QVERIFY(find("calibrationText")->isVisible());
        click("narrowByWeights");
        QTRY_COMPARE(text("resultEdited"), "30.7 K");
        QTRY_VERIFY_WITH_TIMEOUT(text("resultRemoved").contains("do not measure the model's output"), patience);
        QCOMPARE(text("resultRmse"), "–");
        QVERIFY(!find("calibrationText")->isVisible());
        trigger("Drop layers");
        type("layers", "1-2\r");
        trigger("Drop tensors");
        QVERIFY(find("recipeProblem")->isVisible());
        type("only", "model.norm\r");
        trigger("Rename");
        type("renameFrom", "model.\r");
        trigger("Edit metadata");
        type("metadataKey", "author\r");
        type("metadataText", "me\r");
        startExport(pathOf("out.safetensors"));
        QTRY_VERIFY_WITH_TIMEOUT(text("exportSuccess").startsWith("Wrote"), patience);
        const ModelPtr exported = openModel(bench().job, bench().path("out.safetensors"));
        QCOMPARE(exported->weights.size(), 1 + 2 * 9U);
        QCOMPARE(exported->require("layers.1.mlp.up_proj.weight").values->shape(), (Shape{300, 128}));
        QCOMPARE(exported->container.metadata.at("author"), "me");
    }

    void theFormatAndTheSuffixFollowEachOther() {
        openWithRecipe(sampleModelFolder());
        click("export");
        type("exportPath", pathOf("out.safetensors"));
        find("exportFormat")->setFocus();
        press("Down");
        QTRY_VERIFY(find("startExport")->isEnabled());
        click("startExport");
        QTRY_VERIFY_WITH_TIMEOUT(text("exportSuccess").startsWith("Wrote"), patience);
        QCOMPARE(namesIn(bench().path("")), QStringList{"out.pt"});
    }

    void anAdapterCanBeMerged() {
        writeFile(bench().path("lora/adapter_config.json"),
                  jsonText({{"peft_type", "LORA"}, {"r", 1}, {"lora_alpha", 2}}));
        writeSafetensors(bench().job, bench().path("lora/adapter_model.safetensors"),
                         {{"base_model.model.fc.lora_A.weight", tensorOf({1, 1}, {3})},
                          {"base_model.model.fc.lora_B.weight", tensorOf({1, 1}, {5})}});
        open({{"fc.weight", tensorOf({1, 1}, {1})}});
        click("pageValues");
        click("recipeToggle");
        trigger("Merge");
        willChooseFile(pathOf("lora"));
        click("chooseAdapter");
        QCOMPARE(text("tensorMax"), "31");
    }

    void errorsAppearInPlaceAndLoseNothing() {
        openWithRecipe(sampleModelFolder());
        trigger("Prune single weights");
        writeFile(bench().path("bad.bin"), "<html>");
        open(bench().path("bad.bin"));
        VERIFY_CONTAINS(text("openError"), "HTML page");
        QCOMPARE(document().recipe().steps.size(), 1U);

        type("only", "nothing*\r");
        VERIFY_CONTAINS(text("recipeProblem"), "'nothing*' matches no tensor");
        QVERIFY(!find("export")->isEnabled());
        click("undo");
        QVERIFY(find("export")->isEnabled());
    }

    void aRecipeSavesAndOpens() {
        openWithRecipe(sampleModelFolder());
        trigger("Cast");
        click("addPad");
        trigger("Prune single weights");
        find<QComboBox>("padSubject")->setCurrentIndex(1);
        type("padValue", "-inf\r");
        find<QCheckBox>("stepEnabled")->click();
        const Recipe saved = document().recipe();
        QVERIFY(!saved.steps[0].enabled && std::isinf(std::get<PadStep>(saved.steps[1].edit).constant()));
        document().saveRecipe(pathOf("recipe.json"));
        QTRY_VERIFY(fs::exists(bench().path("recipe.json")));
        click("removeStep");
        QCOMPARE(document().recipe().steps.size(), 2U);
        document().loadRecipe(pathOf("recipe.json"));
        QTRY_VERIFY(document().recipe() == saved);
    }

    void replacingAnExportTakesAConfirmation() {
        openWithRecipe(sampleModelFolder());
        writeFile(bench().path("out.safetensors"), "old");
        startExport(pathOf("out.safetensors"));
        QTRY_VERIFY(text("exportWarning").contains("Replace it?"));
        QCOMPARE(readTextFile(bench().path("out.safetensors")), "old");
        click("replaceExport");
        QTRY_VERIFY_WITH_TIMEOUT(text("exportSuccess").startsWith("Wrote"), patience);
        QCOMPARE(openModel(bench().job, bench().path("out.safetensors"))->weights.size(),
                 document().opened()->model->weights.size());
    }

    void anExportCanBeCancelledWhileAllWorkersAreBusy() {
        openWithRecipe(sampleModelFolder());
        {
            const HeldWorkers held(bench().job);
            startExport(pathOf("out"));
            QTRY_VERIFY(find<ExportDialog>()->findChild<QProgressBar*>()->isVisible());
            QCOMPARE(find<QPushButton>("closeExport")->text(), "Cancel");
            click("closeExport");
        }
        QTRY_VERIFY(text("exportWarning").startsWith("Cancelled"));
        QCOMPARE(namesIn(bench().path("")), QStringList());
    }

    void aDamagedModelListsTheRestAndCannotBeExported() {
        const fs::path path = bench().path("m.safetensors");
        writeSafetensors(bench().job, path,
                         {{"a.weight", normalTensor({4, 4}, 1)}, {"b.weight", normalTensor({5, 5}, 2)}});
        fs::resize_file(path, fs::file_size(path) - 10);
        openWithRecipe(path);
        VERIFY_CONTAINS(text("modelDamage"), "at least 10 of");
        QCOMPARE(text("totalParameters"), "16");
        QCOMPARE(captionOf("totalParameters"), "Parameters (partial)");
        QCOMPARE(content().summary.statistics.finite, 16);
        QVERIFY(!find("export")->isEnabled());
        press("Ctrl+E");
        QTRY_VERIFY(text("exportRefusal").contains("only partly readable"));
        QVERIFY(!find("startExport")->isEnabled());
    }

    void aReplacedFileOffersAReloadThatKeepsTheRecipe() {
        const fs::path path = bench().path("m.safetensors");
        writeSafetensors(bench().job, path, {{"a.weight", normalTensor({4, 4}, 1)}});
        openWithRecipe(path);
        trigger("Prune single weights");
        QVERIFY(!find("reload")->isVisible());
        writeSafetensors(bench().job, bench().path("new"), {{"a.weight", normalTensor({10, 10}, 1)}});
        fs::rename(bench().path("new"), path);
        QTRY_VERIFY_WITH_TIMEOUT(find("reload")->isVisible(), patience);
        VERIFY_CONTAINS(text("changedOnDisk"), "changed while it was open");
        click("reload");
        QCOMPARE(text("totalParameters"), "100");
        QCOMPARE(text("tensorZeros"), "20.0%");
        QVERIFY(!find("reload")->isVisible());
    }

    void nothingIsSavedOverAnInput() {
        openWithRecipe(sampleModelFolder());
        writeFile(bench().path("text.bin"), "A text.");
        document().addInput(bench().path("text.bin"));
        startExport(pathOf("text.bin"));
        QTRY_VERIFY(text("exportError").contains("never modified"));
        click("closeExport");
        document().saveRecipe(pathOf("text.bin"));
        QTRY_VERIFY(document().isSettled());
        QCOMPARE(readTextFile(bench().path("text.bin")), "A text.");
    }

    void theNameOfAnotherFormatMakesNoFolder() {
        openWithRecipe(sampleModelFolder());
        startExport(pathOf("out.onnx"));
        QTRY_VERIFY(text("exportError").contains("writes no .onnx files"));
        QCOMPARE(namesIn(bench().path("")), QStringList());
    }

    void whatAnExportLeavesOutIsListedBeforeWriting() {
        openWithRecipe(sampleModelFolder());
        click("export");
        QTRY_VERIFY(text("exportSize").startsWith("The export will take"));
        QCOMPARE(text("exportLosses"), "");
        type("exportPath", pathOf("out.safetensors"));
        QTRY_VERIFY(text("exportLosses").contains("no config or tokenizer"));
        QCOMPARE(namesIn(bench().path("")), QStringList());
    }

    void theWheelEditsOnlyAFocusedSliderOrNumber() {
        openWithRecipe(sampleModelFolder());
        trigger("Prune single weights");
        click("addPad");
        find("tensorSearch")->setFocus();
        const Recipe recipe = document().recipe();
        for (const char* control : {"pruneSlider", "padSubject", "padGoal", "padSize"}) {
            scroll(control, -1);
            QVERIFY2(document().recipe() == recipe && find(control)->focusPolicy() != Qt::WheelFocus, control);
        }
        find("padSubject")->setFocus();
        scroll("padSubject", -1);
        QVERIFY(document().recipe() == recipe);
        find("pruneSlider")->setFocus();
        scroll("pruneSlider", -1);
        QVERIFY(document().recipe() != recipe);
    }

    void stopEndsWandaOnEveryPage() {
        SKIP_WITHOUT_ENGINE();
        openWithRecipe(sampleModelFolder());
        choose("model.layers.3.mlp.down_proj.weight");
        QByteArray words;
        for (int number = 0; number < 40'000; ++number) {
            words += QByteArray::number(number * 7919) + " ";
        }
        writeFile(bench().path("long.txt"), words.toStdString());
        PruneStep step{.amount = {0.5}, .method = PruneStep::Method::Wanda};
        step.calibration.text = bench().path("long.txt");
        for (const ModelPage::Page page : {ModelPage::Page::Tensor, ModelPage::Page::Quantize}) {
            step.amount = {page == ModelPage::Page::Tensor ? 0.5 : 0.4};
            document().setRecipe({{{step}}}, "Set");
            model().showPage(page);
            QVERIFY(QTest::qWaitFor(
                [&] { return document().outcome() && !document().isPlanning() && document().measurer().isBusy(); },
                patience));
            QVERIFY(find("stopPreview")->isVisible());
            find<QPushButton>("stopPreview")->click();
            // No page is left with a job, or with an edited tensor that would start one.
            QVERIFY(document().edited() == document().listed()->model);
            QVERIFY(page == ModelPage::Page::Tensor || find<TradeoffPane>()->isSettled());
            settle();
            VERIFY_CONTAINS(text("recipeProblem"), "stopped");
        }
    }

    void aNestedTensorIsPaddedAlongItsRaggedDimension() {
        SKIP_WITHOUT_ENGINE();
        // torch.save({"rows": torch.nested.nested_tensor([torch.ones(n, 2) for n in (1, 3)], layout=torch.jagged)})
        openWithRecipe(QFINDTESTDATA("views/jagged.pt").toStdString());
        const auto colourAt = [this](double down) {
            const QImage picture = find("heatmap")->grab().toImage();
            const int left = picture.width() / 5;
            int top = 0;
            while (picture.pixelColor(left, top) == theme::colours().window) {
                ++top;
            }
            int bottom = picture.height() - 1;
            while (picture.pixelColor(left, bottom) != picture.pixelColor(left, top + 2)) {
                --bottom;
            }
            return picture.pixelColor(left, top + qRound(down * (bottom - top)));
        };
        QCOMPARE(colourAt(0.25), theme::colours().window);
        QCOMPARE(colourAt(0.5), colourAt(0.1));

        click("addPad");
        const auto* subjects = find<QComboBox>("padSubject");
        QVERIFY(subjects->currentText().startsWith("Nested"));
        QVERIFY(!qobject_cast<QStandardItemModel*>(subjects->model())->item(0)->isEnabled());
        QCOMPARE(document().edited()->require("rows").values->shape(), (Shape{2, 3, 2}));
        const QColor data = colourAt(0.08);
        const QColor padding = colourAt(0.3);
        QVERIFY(padding != data && padding.red() > padding.blue() + 20);
        QCOMPARE(colourAt(0.5), theme::colours().window);
        QCOMPARE(colourAt(0.75), data);

        type("padValue", "-1\r");
        press("Ctrl+E");
        type("exportPath", pathOf("dense.safetensors"));
        QTRY_VERIFY(find("startExport")->isEnabled());
        click("startExport");
        QTRY_VERIFY_WITH_TIMEOUT(text("exportSuccess").startsWith("Wrote"), patience);
        click("closeExport");
        const ModelPtr dense = openModel(bench().job, bench().path("dense.safetensors"));
        QCOMPARE(floatsOf(bench().job, *dense->require("rows").values),
                 (std::vector<float>{1, 1, -1, -1, -1, -1, 1, 1, 1, 1, 1, 1}));
        QCOMPARE(readAllIntegers(bench().job, *dense->require("rows_lengths").values), (std::vector<int64_t>{1, 3}));
        type("padDimension", "0\r");
        pick("padGoal", "multiple");
        VERIFY_CONTAINS(text("recipeWarnings"), "is its batch");
    }
};

REGISTER_TEST(RecipeTest)
#include "test_recipe.moc"
