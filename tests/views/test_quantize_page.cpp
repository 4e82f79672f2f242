#include "views/driver.h"

#include "base/system.h"
#include "base/text.h"
#include "common/table.h"
#include "formats/gguf/importance_matrix.h"
#include "plots/histogram_plot.h"
#include "plots/scatter_plot.h"
#include "study/tensor_choice.h"
#include "study/tradeoff.h"
#include "tensor/tensor_view.h"

#include <QAbstractButton>
#include <QClipboard>
#include <QComboBox>
#include <QHeaderView>
#include <QLineEdit>
#include <QSpinBox>

using namespace ws;
using namespace ws::test;

class QuantizePageTest : public WindowTest {
    Q_OBJECT

    const std::vector<ScatterPlot::Point>& points() const { return find<ScatterPlot>("tradeoff")->points(); }

    size_t indexOf(const QString& label) const {
        return static_cast<size_t>(std::ranges::find(points(), label, &ScatterPlot::Point::label) - points().begin());
    }

    const ScatterPlot::Point& point(const QString& label) const { return points().at(indexOf(label)); }

    void chooseType(const QString& label) const {
        clickAt("tradeoff", find<ScatterPlot>("tradeoff")->pixelOf(indexOf(label)).toPoint());
    }

    const QuantizeStep& step() const { return *document().recipe().quantization(); }

    void openSample() const {
        open(sampleModelFolder());
        click("pageQuantize");
    }

private Q_SLOTS:
    void everyTypeIsPlottedAndAClickChoosesIt() {
        openSample();
        QVERIFY(find("quantizeHint")->isVisible());
        QVERIFY(std::ranges::none_of(points(), &ScatterPlot::Point::isHollow));
        QVERIFY(point("NF4").x < point("W8A16").x && point("NF4").y > point("W8A16").y);

        chooseType("NF4");
        QCOMPARE(step().type, "nf4");
        QVERIFY(point("NF4").isChosen);
        QCOMPARE(point("NF4").x, static_cast<double>(document().plan()->bytes()) / 1e6);
        VERIFY_CONTAINS(text("quantizeSummary"), formatBytes(document().plan()->bytes()).c_str());
        QCOMPARE(column("quantizedTensors", 1).count("nf4"), 28);
        QCOMPARE(find<HistogramPlot>()->levels().values.size(), 16U);
        QVERIFY(find<TensorView>()->shownName().endsWith("difference"));

        click("doubleQuant");
        QVERIFY(step().doubleQuant);
        QCOMPARE(point("NF4").x, static_cast<double>(document().plan()->bytes()) / 1e6);
        chooseType("W8A16");
        QVERIFY(step().type == "w8a16" && !step().doubleQuant);
        QCOMPARE(document().recipe().steps.size(), 1U);
        click("undo");
        QVERIFY(step().type == "nf4" && step().doubleQuant);
    }

    void aNewStepHasFeedbackAndTheImportanceMatrixIsSaved() {
        SKIP_WITHOUT_ENGINE();
        openSample();
        chooseType("NF4");
        QVERIFY(step().chosenMethod() == QuantizeStep::Method::Feedback);
        QVERIFY(find("calibrationText")->isVisible());
        willChooseFile(pathOf("matrix.gguf"));
        click("saveImportance");
        VERIFY_CONTAINS(text("importanceResult"), "the model's own text");
        QVERIFY(fs::exists(bench().path("matrix.gguf")));
    }

    void aSizeIsFilledWithTypesForEachTensor() {
        SKIP_WITHOUT_ENGINE();
        openSample();
        click("quantizeBySize");
        type("sizeLimit", "much\r");
        VERIFY_CONTAINS(text("sizeError"), "not a size");
        type("sizeLimit", "1 kB\r");
        VERIFY_CONTAINS(text("sizeError"), "at least");
        type("sizeLimit", "480 kB\r");
        QVERIFY(!find("sizeError")->isVisible());
        QVERIFY(document().plan()->totalBytes() <= 480'000 && document().plan()->totalBytes() > 470'000);
        const QStringList types = column("quantizedTensors", 1);
        QVERIFY(QSet(types.begin(), types.end()).size() > 1);
        const std::vector<ScatterPlot::Point>& curve = find<ScatterPlot>("sizeCurve")->points();
        QCOMPARE(std::ranges::count(curve, "Q4_K_M", &ScatterPlot::Point::label), 1);
        QCOMPARE(std::ranges::count(curve, true, &ScatterPlot::Point::isChosen), 1);

        press("Ctrl+E");
        VERIFY_CONTAINS(find<QLineEdit>("exportPath")->text(), ".gguf");
        type("exportPath", pathOf("fitted.gguf"));
        QTRY_VERIFY_WITH_TIMEOUT(find("startExport")->isEnabled(), patience);
        click("startExport");
        QTRY_VERIFY_WITH_TIMEOUT(text("exportSuccess").startsWith("Wrote"), patience);
        click("closeExport");
        QCOMPARE(static_cast<int64_t>(fs::file_size(bench().path("fitted.gguf"))), document().plan()->totalBytes());
        const ModelPtr written = openModel(bench().job, bench().path("fitted.gguf"));
        for (const size_t index : listedMatrices(*document().plan())) {
            const Weight& planned = document().plan()->edited.model.weights[index];
            QCOMPARE(written->require(planned.name).typeName(), planned.writtenTypeName());
        }
    }

    void refiningCanBeStopped() {
        open({{"fc.weight", normalTensor({512, 512}, 1)}});
        model().showPage(ModelPage::Page::Quantize);
        find<QAbstractButton>("pauseRefining")->click();
        settle();
        QVERIFY(point("NF4").isHollow);
        const double estimate = point("NF4").y;
        VERIFY_CONTAINS(text("tradeoffRefusals"), "config.json");
        click("pauseRefining");
        QVERIFY(!point("NF4").isHollow);
        QVERIFY(estimate != point("NF4").y && std::abs(estimate / point("NF4").y - 1) < 0.05);
    }

    void aTensorIsSkippedOrGivenItsOwnType() {
        openSample();
        pick("tradeoffRuntime", "llama.cpp");
        chooseType("Q8_0");
        const auto chosen = [&] {
            return document().plan()->edited.model.weights[find<Table>("quantizedTensors")->currentItem().value_or(0)];
        };
        clickCell("quantizedTensors", 2);
        QCOMPARE(chosen().writtenTypeName(), "q8_0");
        pick("ownType", "This tensor: q5_1");
        QCOMPARE(chosen().writtenTypeName(), "q5_1");
        pick("ownType", "This tensor: skipped");
        QVERIFY(!chosen().packing && step().tensorTypes.empty());
        pick("ownType", "This tensor: as usual");
        QVERIFY(step().tensorTypes.empty() && step().selection == Selection());

        type("tensorTypes", "nonsense\r");
        VERIFY_CONTAINS(text("tensorTypesError"), "GLOB=TYPE");
        // In this model Q6_K falls back to Q8_0 throughout.
        chooseType("Q6_K");
        QVERIFY(column("quantizedTensors", 1).contains("q8_0, not q6_k"));
        VERIFY_CONTAINS(text("quantizeSummary"), "fall-back");
    }

    void anImportanceMatrixIsChosenInTheForm() {
        Bench bench;
        openSample();
        pick("tradeoffRuntime", "llama.cpp");
        chooseType("Q8_0");
        const int64_t columns = document().plan()->edited.model.require("blk.0.attn_q.weight").values->shape().back();
        const TensorPtr sums = tensorOf({1, columns}, std::vector<float>(static_cast<size_t>(columns), 1));
        writeImportanceMatrix(bench.job, {{{"blk.0.attn_q.weight", {sums, nullptr}}}}, bench.path("matrix"), false);
        type("imatrix", QString::fromStdString(bench.path("matrix").string()) + "\r");
        QCOMPARE(step().chosenMethod(), QuantizeStep::Method::Importance);
        pick("quantizeType", "IQ2_XS,");
        QCOMPARE(document().plan()->edited.model.require("blk.0.attn_q.weight").wantedType, "iq2_xs");
        pick("quantizeType", "Q8_0,");
        pick("quantizeMethod", "Round to nearest");
        QVERIFY(step().imatrix.empty() && step().method == QuantizeStep::Method::Nearest);
    }

    void aRowMeansItsLayerAfterOthersAreDropped() {
        openSample();
        document().setRecipe({{{DropLayersStep{"0"}}, {QuantizeStep{"q4_0"}}}}, "Set");
        settle();
        clickCell("quantizedTensors", 1);
        pick("ownType", "This tensor: q8_0");
        VERIFY_CONTAINS(column("quantizedTensors").value(1), "blk.0.");
        QCOMPARE(column("quantizedTensors", 1).at(1), "q8_0");
    }

    void anUnknownTypeIsOnlyAProblem() {
        openSample();
        document().setRecipe({{{QuantizeStep{"q4_km"}}}}, "Set");
        settle();
        VERIFY_CONTAINS(document().problem(), "q4_km");
        chooseType("NF4");
        QVERIFY(document().problem().isEmpty());
    }

    void theExportEndsWithTheLineThatLoadsIt() {
        openSample();
        pick("tradeoffRuntime", "llama.cpp");
        chooseType("Q8_0");
        press("Ctrl+E");
        QVERIFY(!find<QSpinBox>("exportShard")->isVisible());
        type("exportPath", pathOf("a model.gguf"));
        QTRY_VERIFY(find("startExport")->isEnabled());
        click("startExport");
        QTRY_VERIFY_WITH_TIMEOUT(text("exportSuccess").startsWith("Wrote"), patience);
        QCOMPARE(static_cast<int64_t>(fs::file_size(bench().path("a model.gguf"))), document().plan()->bytes());
        click("copyLoading");
        QCOMPARE(QGuiApplication::clipboard()->text(), "llama-cli -m '" + pathOf("a model.gguf") + "'");
        type("exportPath", pathOf("folder"));
        QTRY_VERIFY(text("exportRefusal").contains(".gguf"));
        click("closeExport");

        restart();
        openSample();
        press("Ctrl+E");
        QCOMPARE(QFileInfo(find<QLineEdit>("exportPath")->text()).path(), bench().folder.path());
        click("closeExport");
    }

    void noPointCoversAnotherAndNoTypeIsCutOff() {
        openSample();
        window().resize(1280, 720);
        chooseType("IQ3_S");
        const auto* plot = find<ScatterPlot>("tradeoff");
        for (size_t first = 0; first < points().size(); ++first) {
            QVERIFY(plot->rect().contains(plot->pixelOf(first).toPoint()));
            for (size_t second = 0; second < first; ++second) {
                QVERIFY(QLineF(plot->pixelOf(first), plot->pixelOf(second)).length() >= 8);
            }
        }
        const auto spread = [&] {
            return QLineF(plot->pixelOf(indexOf("NF4")), plot->pixelOf(indexOf("FP8"))).length();
        };
        const double whole = spread();
        scroll("tradeoff", 3);
        QVERIFY(spread() > 1.5 * whole);
        scroll("tradeoff", -9);
        QCOMPARE(spread(), whole);

        const auto* table = find<Table>("quantizedTensors");
        for (const QString& type : column("quantizedTensors", 1)) {
            QVERIFY(table->fontMetrics().horizontalAdvance(type) + 10 < table->columnWidth(1));
        }
        QVERIFY(table->horizontalHeader()->length() <= table->viewport()->width());
        QVERIFY(find("ownType")->width() >= find("ownType")->sizeHint().width());
    }

    void anOverrideIsReportedAsItApplies() {
        openSample();
        chooseType("Q8_0");
        type("tensorTypes", "*.down_proj=bf16, *norm*=f32\r");
        clickCell("quantizedTensors", static_cast<int>(column("quantizedTensors").indexOf("blk.1.ffn_down.weight")));
        QCOMPARE(find<QComboBox>("ownType")->currentText(), "This tensor: bf16");
        VERIFY_CONTAINS(text("recipeNotes"), "Already bf16, and so written unchanged: blk.0.ffn_down");
        VERIFY_CONTAINS(text("recipeNotes"), "Already f32");
        QCOMPARE(text("recipeWarnings"), "");
    }
};

REGISTER_TEST(QuantizePageTest)
#include "test_quantize_page.moc"
