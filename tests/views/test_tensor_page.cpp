#include "support/engine.h"
#include "views/driver.h"

#include "base/system.h"
#include "plots/histogram_plot.h"
#include "plots/line_plot.h"
#include "tensor/tensor_view.h"

#include <QApplication>
#include <QClipboard>
#include <QSpinBox>

#include <numeric>
#include <qcustomplot.h>

using namespace ws;
using namespace ws::test;

class TensorPageTest : public WindowTest {
    Q_OBJECT

    HeatmapPlot& heatmap() { return *find<HeatmapPlot>(); }
    const Heatmap& map() { return *heatmap().heatmapPicture().map; }
    const std::vector<LinePlot::Series>& profile() { return find<LinePlot>("profile")->series(); }

    void show(const TensorPtr& tensor, const std::string& name = "fc.weight") {
        open({{name, tensor}});
        click("pageValues");
    }

    static TensorPtr counting(const Shape& shape) {
        std::vector<float> values(static_cast<size_t>(elementCount(shape)));
        std::iota(values.begin(), values.end(), 0.0F);
        return tensorOf(shape, values);
    }

private Q_SLOTS:
    void zoomingGoesFromALoneOutlierToPrintedValues() {
        std::vector<float> values(size_t{3001} * 2001, 1);
        values[values.size() / 2] = -7.5;
        show(tensorOf({3001, 2001}, values, DType::F16));
        QVERIFY(map().rowStep > 1 && !map().isSampled && !heatmap().printsValues());
        QCOMPARE(map().cellAt(1500, 1000)->peak, -7.5F);
        QCOMPARE(heatmap().heatmapPicture().markedCells.size(), 1U);

        scroll("heatmap", 30);
        QVERIFY(heatmap().printsValues());
        const QPoint middle = heatmap().rect().center();
        hover("heatmap", middle);
        QVERIFY(QRegularExpression(R"(^\[\d+, \d+\] = 1$)").match(text("statusText")).hasMatch());
        const int64_t firstColumn = heatmap().shownRegion().columns.first;
        drag("heatmap", middle, middle - QPoint(300, 0));
        QVERIFY(heatmap().shownRegion().columns.first > firstColumn);

        finishScan();
        const int64_t readBefore = bytesRead(*document().opened()->model);
        click("fitHeatmap");
        QCOMPARE(map().region.rows.count, 3001);
        QCOMPARE(bytesRead(*document().opened()->model), readBefore);
    }

    void anEntryCanBeReachedAndCopiedByKeyboard() {
        show(counting({300, 200}));
        press("Ctrl+G");
        QVERIFY(find("goTo")->hasFocus());
        type("goTo", "7, -1\r");
        QCOMPARE(text("heatmapReadout"), "[7, 199] = 1599");
        press("Down");
        press("Left");
        QCOMPARE(text("heatmapReadout"), "[8, 198] = 1798");
        press("Ctrl+C");
        QCOMPARE(QApplication::clipboard()->text(), "1798");
        type("goTo", "300, 0\r");
        VERIFY_CONTAINS(text("heatmapReadout"), "No such entry");
    }

    void aSliceCanBePickedAlongAnyDimensions() {
        show(counting({3, 4, 5}), "experts");
        QCOMPARE(map().cellAt(3, 4)->peak, 19.0F);
        find<QSpinBox>("sliceIndex0")->setValue(2);
        settle();
        QCOMPARE(map().cellAt(3, 4)->peak, 59.0F);
        pick("sliceDown", "dim 0");
        QCOMPARE(map().height, 3);
        QCOMPARE(map().cellAt(1, 2)->peak, 22.0F);
        type("goTo", "1, 3, 0\r");
        QCOMPARE(find<QSpinBox>("sliceIndex1")->value(), 3);
        QCOMPARE(text("heatmapReadout"), "[1, 3, 0] = 35");
    }

    void aConvolutionShowsItsKernels() {
        show(counting({6, 5, 3, 3}), "conv.weight");
        QCOMPARE(QSize(static_cast<int>(map().width), static_cast<int>(map().height)), QSize(15, 18));
        QCOMPARE(map().cellAt(2 * 3 + 1, 4 * 3 + 2)->peak, 2 * 45 + 4 * 9 + 1 * 3 + 2.0F);
        pick("sheetLayout", "Flattened");
        QCOMPARE(map().width, 45);
    }

    void theHistogramsHandlesSetTheColours() {
        show(normalTensor({100, 100}, 1));
        auto* histogram = find<HistogramPlot>();
        const Interval automatic = heatmap().colouring().range;
        const QImage before = heatmap().grab().toImage();
        const QPoint handle(qRound(histogram->handlePixel(true)), 30);
        drag("histogram", handle, handle - QPoint(150, 0));
        QVERIFY(heatmap().colouring().range.high < automatic.high);
        QCOMPARE(heatmap().colouring().range.low, automatic.low);
        QVERIFY(heatmap().grab().toImage() != before);
        QTest::mouseDClick(histogram, Qt::LeftButton);
        QVERIFY(heatmap().colouring().range == automatic);

        const QImage linear = histogram->grab().toImage();
        click("logScale");
        QVERIFY(histogram->grab().toImage() != linear);
    }

    void normsLeadToTheirRow() {
        show(tensorOf({2, 3}, {0, 3, 0, -4, 0, 3}));
        click("showColumns");
        QCOMPARE(profile().front().y, (std::vector<double>{4, 3, 3}));
        click("showRows");
        QCOMPARE(profile().front().y, (std::vector<double>{3, 5}));
        find("profile")->setFocus();
        for (const char* key : {"Right", "Right", "Return"}) {
            press(key);
        }
        QCOMPARE(text("heatmapReadout"), "[1, 0] = -4");
    }

    void singularValuesSayHowTheyWereFound() {
        SKIP_WITHOUT_ENGINE();
        open({{"a.weight", tensorOf({2, 3}, {0, 3, 0, -4, 0, 0})},
              {"a.bias", normalTensor({2}, 1)},
              {"large.weight", normalTensor({2100, 2100}, 1)}});
        choose("a.weight");
        click("showSpectrum");
        QCOMPARE(profile().front().y, (std::vector<double>{4, 3}));
        QCOMPARE(text("profileSummary"), "Exact  ·  effective rank 2.0 of 2");
        choose("large.weight");
        VERIFY_CONTAINS(text("profileSummary"), "Randomized");
        choose("a.bias");
        VERIFY_CONTAINS(find<LinePlot>("profile")->notice(), "two or more dimensions");
    }

    void aRecipeShowsBeforeAfterDifferenceAndWhatIsPruned() {
        show(normalTensor({2000, 2000}, 1, DType::BF16));
        QVERIFY(!find("showBefore")->isVisible());
        click("recipeToggle");
        trigger("Prune single weights");
        for (const auto& [side, zeros] : {std::pair{"showBefore", 0.0}, {"showDifference", 0.8}, {"showAfter", 0.2}}) {
            click(side);
            QCOMPARE(text("tensorZeros").chopped(1).toDouble(), 100 * zeros);
            const double sum = std::accumulate(map().cells.begin(), map().cells.end(), 0.0,
                                               [](double total, Heatmap::Cell cell) { return total + cell.zeros; });
            QVERIFY(std::abs(sum / static_cast<double>(map().cells.size()) - zeros) < 0.005);
        }
        const QImage peaks = heatmap().grab().toImage();
        click("showZeros");
        QVERIFY(heatmap().colouring().showsZeros && heatmap().grab().toImage() != peaks);
    }

    void aTensorSavesAsNpyButNeverOverItsModel() {
        show(counting({2, 3}));
        willChooseFile(pathOf("w"));
        trigger("Save tensor");
        QTRY_VERIFY(fs::exists(bench().path("w.npy")));
        const ModelPtr saved = openModel(bench().job, bench().path("w.npy"));
        QCOMPARE(floatsOf(bench().job, *saved->weights.front().values), (std::vector<float>{0, 1, 2, 3, 4, 5}));

        open(bench().path("w.npy"));
        click("pageValues");
        willChooseFile(pathOf("w.npy"));
        willAnswer("Yes");
        trigger("Save tensor");
        QTRY_VERIFY(find("modelError")->isVisible());
        saved->requireUnchanged();
    }

    void theSideInSightIsSavedWhereverTheFocusIs() {
        show(tensorOf({1, 5}, {1, 2, 3, 4, 5}));
        click("recipeToggle");
        trigger("Prune single weights");
        click("showBefore");
        find("tensorTree")->setFocus();
        willChooseFile(pathOf("w"));
        trigger("Save tensor");
        QTRY_VERIFY(fs::exists(bench().path("w.npy")));
        QCOMPARE(floatsOf(bench().job, *openModel(bench().job, bench().path("w.npy"))->weights[0].values)[0], 1.0F);
    }

    void closingDuringASaveAsks() {
        show(normalTensor({1024, 1024}, 1));
        {
            const HeldWorkers held(bench().job);
            willChooseFile(pathOf("w"));
            trigger("Save tensor");
            willAnswer("Keep open");
            QVERIFY(!window().close());
        }
        QTRY_VERIFY(fs::exists(bench().path("w.npy")));
    }

    void oddTensorsHaveAPage() {
        open({{"empty", normalTensor({0, 4}, 1)}, {"nan", tensorOf({2}, {NAN, NAN})}, {"scalar", tensorOf({}, {2})}});
        choose("empty");
        QCOMPARE(heatmap().notice(), "This tensor is empty.");
        choose("nan");
        QCOMPARE(text("tensorMean"), "–");
        choose("scalar");
        QCOMPARE(heatmap().heatmapPicture().texts, std::vector<std::string>{"2"});
    }

    void aHistogramOfFewValuesHasWholeTicks() {
        open({{"w", tensorOf({3}, {1, 2, 3})}});
        click("pageValues");
        const auto* axis = find("histogram")->findChild<QCustomPlot*>()->yAxis;
        QVERIFY(!axis->tickVector().isEmpty());
        QVERIFY(std::ranges::all_of(axis->tickVector(), [](double tick) { return tick == std::round(tick); }));
    }
};

REGISTER_TEST(TensorPageTest)
#include "test_tensor_page.moc"
