#include "views/driver.h"

#include "analysis/heatmap.h"
#include "base/system.h"
#include "base/text.h"
#include "export/export_dialog.h"
#include "tensor/tensor_view.h"

#include <QCheckBox>
#include <QComboBox>
#include <QDoubleSpinBox>
#include <QPlainTextEdit>
#include <QProgressBar>
#include <QPushButton>
#include <QSlider>

using namespace ws;
using namespace ws::test;

class RecipeTest : public WindowTest {
    Q_OBJECT

    TensorContent content() { return find<TensorView>()->content().value_or(TensorContent()); }

    void openWithRecipe(const fs::path& path) {
        open(path);
        click("pageTensor");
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
        QCOMPARE(content().portrait.statistics.finite, weight.values->elements());

        click("addPrune");
        dragSliderBy({0.1, 0.2});
        const int percent = find<QSlider>("pruneSlider")->value();
        QVERIFY(percent >= 38 && percent <= 42);
        QCOMPARE(content().portrait.statistics.zeros, Amount{percent / 100.0}.of(weight.values->elements()));
        QCOMPARE(text("resultZeros"), QString("%1.0%").arg(percent));

        // The whole drag is one step of undo, and neither way reads the file again.
        const int64_t readBefore = bytesRead(*source);
        click("undo");
        QCOMPARE(text("tensorZeros"), "20.0%");
        press("Ctrl+Shift+Z");
        QCOMPARE(text("tensorZeros"), QString("%1.0%").arg(percent));
        QCOMPARE(bytesRead(*source), readBefore);

        find<QDoubleSpinBox>("prunePercent")->setValue(15);
        click("addQuantize");
        click("addPad");
        type("padSize", "1000\r");
        QCOMPARE(document().recipe().steps.back().summary(), "Quantize to NF4");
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

    void errorsAppearInPlaceAndLoseNothing() {
        openWithRecipe(sampleModelFolder());
        click("addPrune");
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
        for (const char* button : {"addCast", "addPad", "addPrune"}) {
            click(button);
        }
        find<QComboBox>("padSubject")->setCurrentIndex(1);
        type("padValue", "-inf\r");
        find<QCheckBox>("stepEnabled")->click();
        const Recipe saved = document().recipe();
        QVERIFY(!saved.steps[0].enabled && std::isinf(std::get<PadStep>(saved.steps[1].edit).value));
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
        QCOMPARE(content().portrait.statistics.finite, 16);
        QVERIFY(!find("export")->isEnabled());
        press("Ctrl+E");
        QTRY_VERIFY(text("exportRefusal").contains("only partly readable"));
        QVERIFY(!find("startExport")->isEnabled());
    }

    void aReplacedFileOffersAReloadThatKeepsTheRecipe() {
        const fs::path path = bench().path("m.safetensors");
        writeSafetensors(bench().job, path, {{"a.weight", normalTensor({4, 4}, 1)}});
        openWithRecipe(path);
        click("addPrune");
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

    void whatAnExportLeavesOutIsListedBeforeWriting() {
        openWithRecipe(sampleModelFolder());
        click("export");
        QTRY_VERIFY(text("exportSize").startsWith("The weights will take"));
        QCOMPARE(text("exportLosses"), "");
        type("exportPath", pathOf("out.safetensors"));
        QTRY_VERIFY(text("exportLosses").contains("no config or tokenizer"));
        QCOMPARE(namesIn(bench().path("")), QStringList());
    }
};

QTEST_MAIN(RecipeTest)
#include "test_recipe.moc"
