// Drives the real window. WINDOW_TEST_MODEL names another model for the whole job, and WINDOW_TEST_OUTPUT a
// folder that keeps its export and a screenshot of each page.

#include "support/fixtures.h"

#include "base/system.h"
#include "base/text.h"
#include "common/theme.h"
#include "common/widgets.h"
#include "export/export_dialog.h"
#include "hardware/hardware_page.h"
#include "tensor/spectrum_pane.h"
#include "tensor/tensor_view.h"
#include "tensors/tree_model.h"
#include "window/main_window.h"

#include <QAbstractItemModelTester>
#include <QtWidgets>

using namespace ws;
using namespace ws::test;

namespace {

constexpr int patience = 120'000;

template <typename Widget = QWidget>
Widget* child(const QWidget* parent, const QString& name = {}) {
    auto* found = name.isEmpty() ? parent->findChild<Widget*>() : parent->findChild<Widget*>(name);
    if (found == nullptr) {
        qFatal("There is no widget '%s'.", qPrintable(name));
    }
    return found;
}

void type(QWidget* box, const QString& text) {
    QTest::keyClick(box, Qt::Key_A, Qt::ControlModifier);
    QTest::keyClicks(box, text);
}

} // namespace

class WindowTest : public QObject {
    Q_OBJECT

    std::unique_ptr<Bench> bench_;
    std::unique_ptr<MainWindow> window_;
    const QString keptOutput_ = qEnvironmentVariable("WINDOW_TEST_OUTPUT");

    Document& document() { return window_->document(); }
    TensorView& view() { return *child<TensorView>(window_.get()); }
    TensorView::Content content() { return view().content().value_or(TensorView::Content()); }
    QString text(const char* label) { return child<QLabel>(window_.get(), label)->text(); }
    QString captionOf(const char* figure) {
        return child<QLabel>(child(window_.get(), figure)->parentWidget())->text();
    }
    QString pathOf(const char* name) { return QString::fromStdString(bench_->path(name)); }
    void click(const char* button) { QTest::mouseClick(child(window_.get(), button), Qt::LeftButton); }

    void settle() {
        const auto settled = [this] { return document().isSettled() && view().isSettled(); };
        QVERIFY(QTest::qWaitFor(settled, patience));
        QTest::qWait(30); // Lets layouts and queued replots run, which may ask for a new picture.
        QVERIFY(QTest::qWaitFor(settled, patience));
    }

    void open(const fs::path& path) {
        window_->open(QString::fromStdString(path));
        settle();
    }

    void screenshot(const QString& name, QWidget* widget = nullptr) {
        if (!keptOutput_.isEmpty()) {
            QTest::qWait(150);
            QVERIFY((widget != nullptr ? widget : window_.get())->grab().save(keptOutput_ + "/" + name + ".png"));
        }
    }

    /// Searches for a tensor by name, and clicks it.
    void choose(const QString& name) {
        auto* search = child<QLineEdit>(window_.get(), "tensorSearch");
        auto* tree = child<QTreeView>(window_.get(), "tensorTree");
        type(search, name);
        QModelIndex leaf;
        for (; tree->model()->rowCount(leaf) > 0; leaf = tree->model()->index(0, 0, leaf)) {
            QCOMPARE(tree->model()->rowCount(leaf), 1);
        }
        QTest::mouseClick(tree->viewport(), Qt::LeftButton, {}, tree->visualRect(leaf).center());
        search->clear();
        settle();
        QCOMPARE(text("tensorTitle"), name);
    }

    void dragSliderBy(const std::vector<double>& shares) {
        auto* slider = child<QSlider>(window_.get(), "pruneSlider");
        constexpr int handle = 14;
        const auto at = [&](double share) {
            return QPoint(handle / 2 + qRound(share * (slider->width() - handle)), slider->height() / 2);
        };
        const double start = slider->value() / 100.0;
        QTest::mousePress(slider, Qt::LeftButton, {}, at(start));
        for (const double share : shares) {
            const QImage heatmap = child(window_.get(), "heatmap")->grab().toImage();
            const QImage histogram = child(window_.get(), "histogram")->grab().toImage();
            QTest::mouseMove(slider, at(start + share));
            settle();
            QVERIFY(child(window_.get(), "heatmap")->grab().toImage() != heatmap);
            QVERIFY(child(window_.get(), "histogram")->grab().toImage() != histogram);
        }
        QTest::mouseRelease(slider, Qt::LeftButton, {}, at(start + shares.back()));
    }

    ExportDialog* startExport(const QString& path) {
        click("export");
        auto* dialog = child<ExportDialog>(window_.get());
        type(child(dialog, "exportPath"), path);
        if (QTest::qWaitFor([&] { return child(dialog, "startExport")->isEnabled(); }, patience)) {
            click("startExport");
        }
        return dialog;
    }

private Q_SLOTS:
    void initTestCase() { theme::apply(*qApp); }

    void init() {
        bench_ = std::make_unique<Bench>();
        window_ = std::make_unique<MainWindow>(bench_->workspace);
        new QAbstractItemModelTester(child<TensorTreeModel>(window_.get()), window_.get());
        window_->show();
        QVERIFY(QTest::qWaitForWindowExposed(window_.get()));
    }

    void cleanup() {
        window_.reset();
        bench_.reset();
    }

    void theWholeJob() {
        screenshot("start");
        if (const QString path = qEnvironmentVariable("WINDOW_TEST_MODEL"); path.isEmpty()) {
            click("openSample");
        } else {
            window_->open(path);
        }
        settle();
        const ModelPtr source = document().opened()->model;
        QCOMPARE(text("totalParameters").remove(',').toLongLong(), countParameters(*source).total);
        QCOMPARE(text("trainableParameters"), text("totalParameters"));
        const auto weight = std::ranges::find_if(source->weights, [](const Weight& each) {
            return each.role == Role::Linear && contains(each.name, ".1.mlp");
        });
        choose(weight->name.c_str());
        QCOMPARE(content().portrait.statistics.finite, weight->values->elements());
        screenshot("opened");

        click("addPrune");
        settle();
        dragSliderBy({0.1, 0.2});
        const int percent = child<QSlider>(window_.get(), "pruneSlider")->value();
        QVERIFY(percent >= 38 && percent <= 42);
        QCOMPARE(content().portrait.statistics.zeros, Amount{percent / 100.0}.of(weight->values->elements()));
        QCOMPARE(text("resultZeros"), QString("%1.0%").arg(percent));
        screenshot("pruned");

        // The whole drag is one step of undo, and neither way reads the file again.
        const int64_t readBefore = bytesRead(*source);
        click("undo");
        settle();
        QCOMPARE(text("tensorZeros"), "20.0%");
        click("redo");
        settle();
        QCOMPARE(text("tensorZeros"), QString("%1.0%").arg(percent));
        QCOMPARE(bytesRead(*source), readBefore);

        child<QDoubleSpinBox>(window_.get(), "prunePercent")->setValue(15);
        click("addQuantize");
        click("addPad");
        type(child(window_.get(), "padSize"), "1000\r");
        settle();
        QCOMPARE(document().recipe().steps.back().summary(), "Quantize to NF4");
        VERIFY_CONTAINS(text("recipeNotes"), ",000 tokens");
        QVERIFY(text("resultRmse").toDouble() > 0);
        screenshot("recipe");

        const QString output = (keptOutput_.isEmpty() ? bench_->folder.path() : keptOutput_) + "/export";
        ExportDialog* dialog = startExport(output);
        QTRY_VERIFY_WITH_TIMEOUT(text("exportSuccess").startsWith("Wrote"), patience);
        screenshot("export", dialog);
        const ModelPtr exported = openModel(bench_->job, output.toStdString());
        QCOMPARE(weightFileBytes(*exported), document().plan()->bytes());
        QCOMPARE(text("resultSize"), formatBytes(weightFileBytes(*exported)).c_str());
        const Heatmap previewed = *content().map;
        const auto written = heatmapOf(bench_->job, *exported->require(weight->name).values, previewed.region,
                                       static_cast<int>(previewed.width), static_cast<int>(previewed.height));
        QVERIFY(std::ranges::equal(previewed.cells, written->cells, {}, &Heatmap::Cell::peak, &Heatmap::Cell::peak));
        click("closeExport");

        click("logToggle");
        click("hardwareTab");
        QTRY_VERIFY_WITH_TIMEOUT(window_->findChild<QLabel*>("backendReason") != nullptr, patience);
        VERIFY_CONTAINS(child<QPlainTextEdit>(window_.get(), "log")->toPlainText(), "Wrote");
        screenshot("hardware");
    }

    void singularValuesComeWhenAskedFor() {
        if (!fs::exists(moduleFolder() / "libweightscope-engine.so")) {
            QSKIP("This build has no LibTorch module.");
        }
        writeSafetensors(bench_->job, bench_->path("m.safetensors"),
                         {{"fc.weight", tensorOf({2, 3}, {0, 3, 0, -4, 0, 0})}, {"fc.bias", normalTensor({2}, 1)}});
        open(bench_->path("m.safetensors"));
        const SpectrumPane* pane = child<SpectrumPane>(window_.get());
        QVERIFY(pane->values().empty());
        click("showSpectrum");
        QTRY_COMPARE_WITH_TIMEOUT(pane->values(), (std::vector<double>{4, 3}), patience);
        choose("fc.bias");
        QTRY_VERIFY(text("spectrumRefusal").contains("two or more dimensions"));
    }

    void zoomingReachesSingleValues() {
        std::vector<float> values(size_t{3001} * 2001, 1);
        values[values.size() / 2] = -7.5;
        writeSafetensors(bench_->job, bench_->path("m.safetensors"),
                         {{"fc.weight", tensorOf({3001, 2001}, values, DType::F16)}});
        open(bench_->path("m.safetensors"));
        QVERIFY(content().map->rowStep > 1);
        QCOMPARE(content().map->cellAt(1500, 1000)->peak, -7.5F);
        QWidget* canvas = child(child(window_.get(), "heatmap"));
        const QPoint middle = canvas->rect().center();
        QWheelEvent wheel(middle, canvas->mapToGlobal(middle), {}, {0, 120 * 20}, {}, {}, Qt::NoScrollPhase, false);
        QApplication::sendEvent(canvas, &wheel);
        settle();
        QCOMPARE(content().map->rowStep, 1);
        QMouseEvent move(QEvent::MouseMove, middle, canvas->mapToGlobal(middle), {}, {}, {});
        QApplication::sendEvent(canvas, &move);
        QVERIFY(QRegularExpression(R"(^Row \d+, column \d+: 1$)").match(text("heatmapReadout")).hasMatch());
        QTest::mouseDClick(canvas, Qt::LeftButton);
        settle();
        QCOMPARE(content().map->region.rows.count, 3001);
    }

    void errorsAppearInPlaceAndLoseNothing() {
        open(sampleModelFolder());
        click("addPrune");
        writeFile(bench_->path("bad.bin"), "<html>");
        open(bench_->path("bad.bin"));
        VERIFY_CONTAINS(text("openError"), "HTML page");
        QCOMPARE(document().recipe().steps.size(), 1U);

        type(child(window_.get(), "only"), "nothing*\r");
        settle();
        VERIFY_CONTAINS(text("recipeProblem"), "'nothing*' matches no tensor");
        QVERIFY(!child(window_.get(), "export")->isEnabled());
        click("undo");
        settle();
        QVERIFY(child(window_.get(), "export")->isEnabled());
    }

    void namesFromAFileStayText() {
        writeSafetensors(bench_->job, bench_->path("m.safetensors"), {{"<b>w</b>\x1b", normalTensor({2, 2}, 1)}});
        open(bench_->path("m.safetensors"));
        QCOMPARE(text("tensorTitle"), R"(<b>w</b>\x1b)");
        QCOMPARE(child<QLabel>(window_.get(), "tensorTitle")->textFormat(), Qt::PlainText);
        VERIFY_CONTAINS(child<TensorTreeModel>(window_.get())->index(0, 0, {}).data(Qt::ToolTipRole).toString(),
                        "&lt;b&gt;");
    }

    void aRecipeSavesAndOpens() {
        open(sampleModelFolder());
        for (const char* button : {"addCast", "addPad", "addPrune"}) {
            click(button);
        }
        child<QComboBox>(window_.get(), "padSubject")->setCurrentIndex(1);
        type(child(window_.get(), "padValue"), "-inf\r");
        child<QCheckBox>(window_.get(), "stepEnabled")->click();
        const Recipe saved = document().recipe();
        QVERIFY(!saved.steps[0].enabled && std::isinf(std::get<PadStep>(saved.steps[1].edit).value));
        document().saveRecipe(pathOf("recipe.json"));
        QTRY_VERIFY(fs::exists(bench_->path("recipe.json")));
        click("removeStep");
        QCOMPARE(document().recipe().steps.size(), 2U);
        document().loadRecipe(pathOf("recipe.json"));
        QTRY_VERIFY(document().recipe() == saved);
    }

    void replacingAnExportTakesAConfirmation() {
        open(sampleModelFolder());
        writeFile(bench_->path("out.safetensors"), "old");
        startExport(pathOf("out.safetensors"));
        QTRY_VERIFY(text("exportWarning").contains("Replace it?"));
        QCOMPARE(readTextFile(bench_->path("out.safetensors")), "old");
        click("replaceExport");
        QTRY_VERIFY_WITH_TIMEOUT(text("exportSuccess").startsWith("Wrote"), patience);
        QCOMPARE(openModel(bench_->job, bench_->path("out.safetensors"))->weights.size(),
                 document().opened()->model->weights.size());
    }

    void anExportCanBeCancelledWhileAllWorkersAreBusy() {
        open(sampleModelFolder());
        // With the workers held, the export cannot end by itself, and the window must still answer.
        std::atomic<int> held = 0;
        const std::jthread holder([&](const std::stop_token& stop) {
            bench_->job.forEach(2, [&](int64_t) {
                for (++held; !stop.stop_requested() && held > 0;) {
                    QThread::msleep(1);
                }
            });
        });
        QTRY_COMPARE(held.load(), 2);
        const ExportDialog* dialog = startExport(pathOf("out"));
        QTRY_VERIFY(child<QProgressBar>(dialog)->isVisible());
        QCOMPARE(child<QPushButton>(dialog, "closeExport")->text(), "Cancel");
        click("closeExport");
        held = 0;
        QTRY_VERIFY(text("exportWarning").startsWith("Cancelled"));
        QCOMPARE(namesIn(bench_->path("")), QStringList());
    }

    void anotherModelCanReplaceOneInMidScan() {
        open(sampleModelFolder());
        click("addQuantize");
        writeSafetensors(bench_->job, bench_->path("m.safetensors"), {{"empty", normalTensor({0, 4}, 1)}});
        open(bench_->path("m.safetensors"));
        QCOMPARE(text("tensorTitle"), "empty");
        QVERIFY(document().recipe().steps.empty() && !child(window_.get(), "undo")->isEnabled());
    }

    void aDamagedModelListsTheRestAndCannotBeExported() {
        const fs::path path = bench_->path("m.safetensors");
        writeSafetensors(bench_->job, path,
                         {{"a.weight", normalTensor({4, 4}, 1)}, {"b.weight", normalTensor({5, 5}, 2)}});
        fs::resize_file(path, fs::file_size(path) - 10);
        open(path);
        VERIFY_CONTAINS(text("modelDamage"), "at least 10 of");
        QCOMPARE(text("totalParameters"), "16");
        QCOMPARE(captionOf("totalParameters"), "Parameters (partial)");
        QCOMPARE(content().portrait.statistics.finite, 16);
        QVERIFY(!child(window_.get(), "export")->isEnabled());
        const auto* dialog = new ExportDialog(document(), window_.get());
        QTRY_VERIFY(text("exportRefusal").contains("only partly readable"));
        QVERIFY(!child(dialog, "startExport")->isEnabled());
    }

    void aReplacedFileOffersAReloadThatKeepsTheRecipe() {
        const fs::path path = bench_->path("m.safetensors");
        writeSafetensors(bench_->job, path, {{"a.weight", normalTensor({4, 4}, 1)}});
        open(path);
        click("addPrune");
        settle();
        QVERIFY(!child(window_.get(), "reload")->isVisible());
        writeSafetensors(bench_->job, bench_->path("new"), {{"a.weight", normalTensor({10, 10}, 1)}});
        fs::rename(bench_->path("new"), path);
        QTRY_VERIFY_WITH_TIMEOUT(child(window_.get(), "reload")->isVisible(), patience);
        VERIFY_CONTAINS(text("changedOnDisk"), "changed while it was open");
        click("reload");
        settle();
        QCOMPARE(text("totalParameters"), "100");
        QCOMPARE(text("tensorZeros"), "20.0%");
        QVERIFY(!child(window_.get(), "reload")->isVisible());
    }

    void packedWeightsCanBeShownAsStored() {
        writeSafetensors(
            bench_->job, bench_->path("m.safetensors"),
            {{"fc.weight", memoryTensor(DType::I8, {1, 2}, "\x7f\x01")}, {"fc.SCB", tensorOf({1}, {254})}});
        open(bench_->path("m.safetensors"));
        QCOMPARE(text("tensorMax"), "254");
        child<QCheckBox>(window_.get(), "asStored")->click();
        settle();
        QCOMPARE(text("tensorTitle"), "fc.weight");
        QCOMPARE(text("tensorMax"), "127");
        QCOMPARE(text("tensorCount"), "2");
        QCOMPARE(text("totalParameters"), "2");
        open(sampleModelFolder());
        QVERIFY(!child(window_.get(), "asStored")->isVisible());
    }

    void anAdapterTakesItsBaseAndModulesCanBeFrozen() {
        const ModelPtr base = openModel(bench_->job, sampleModelFolder());
        const std::string module = "model.layers.0.self_attn.q_proj";
        const Shape shape = base->require(module + ".weight").values->shape();
        writeSafetensors(bench_->job, bench_->path("lora/adapter_model.safetensors"),
                         {{"base_model.model." + module + ".lora_A.weight", normalTensor({2, shape[1]}, 1)},
                          {"base_model.model." + module + ".lora_B.weight", normalTensor({shape[0], 2}, 2)}});
        writeFile(bench_->path("lora/adapter_config.json"),
                  jsonText({{"base_model_name_or_path", sampleModelFolder()}}));
        const auto count = [&](const char* label) { return text(label).remove(',').toLongLong(); };
        const int64_t added = 2 * (shape[0] + shape[1]);
        open(bench_->path("lora"));
        QCOMPARE(count("totalParameters"), added);
        click("addPrune");
        click("attachNamedBase");
        settle();
        QCOMPARE(count("totalParameters"), added + countParameters(*base).total);
        QCOMPARE(count("trainableParameters"), added);
        QCOMPARE(text("tensorZeros"), shown(formatPercent(Amount{0.2}.of(2 * shape[1]), 2 * shape[1])));

        screenshot("adapter");
        auto* tree = child<QTreeView>(window_.get(), "tensorTree");
        const QRect box = tree->visualRect(tree->model()->index(0, TensorTreeModel::TrainsColumn));
        QTest::mouseClick(tree->viewport(), Qt::LeftButton, {}, {box.left() + 10, box.center().y()});
        QCOMPARE(count("trainableParameters"), count("totalParameters"));
        VERIFY_CONTAINS(captionOf("trainableParameters"), "as chosen");
        QTest::keyClick(tree, Qt::Key_Space);
        QCOMPARE(count("trainableParameters"), count("totalParameters") - 2 * shape[1]);
        click("resetTraining");
        QCOMPARE(count("trainableParameters"), added);

        click("showBreakdown");
        click("byModule");
        const auto* table = child<QTreeWidget>(window_.get(), "breakdownTable");
        QTRY_COMPARE(table->findItems("lora_", Qt::MatchContains).size(), 2);
        click("closeBreakdown");
        click("detachBase");
        settle();
        QCOMPARE(count("totalParameters"), added);
    }

    void whatAnExportLeavesOutIsListedBeforeWriting() {
        open(sampleModelFolder());
        click("export");
        QTRY_VERIFY(text("exportSize").startsWith("The weights will take"));
        QCOMPARE(text("exportLosses"), "");
        type(child(window_.get(), "exportPath"), pathOf("out.safetensors"));
        QTRY_VERIFY(text("exportLosses").contains("no config or tokenizer"));
        QCOMPARE(namesIn(bench_->path("")), QStringList());
    }

    void theHardwarePageExplainsAnUnusedGpu() {
        HardwarePage page(bench_->workspace);
        MachineReport report;
        report.device = "cpu";
        report.gpus.push_back({0, "Fake Large", 9, 0, 1});
        report.problems.push_back({"the driver is old", "update it"});
        page.showReport(report);
        QStringList lines;
        for (const QLabel* label : page.findChildren<QLabel*>()) {
            lines.append(label->text());
        }
        QVERIFY(lines.contains("Fake Large") && lines.contains("The driver is old.\nUpdate it."));
    }
};

QTEST_MAIN(WindowTest)
#include "test_window.moc"
