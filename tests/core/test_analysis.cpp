#include "support/fixtures.h"

#include "analysis/pictures/heatmap.h"
#include "analysis/pictures/value_summary.h"
#include "analysis/statistics/change.h"

#include <numeric>

using namespace ws;
using namespace ws::test;

class AnalysisTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void aHeatmapKeepsALoneOutlierAndCountsZeros() {
        Bench bench;
        std::vector<float> values(size_t{1001} * 700, 0.25F);
        values[size_t{1000} * 700 + 699] = -9;
        std::fill_n(values.begin(), 700, 0.0F);
        const auto map =
            heatmapOf(bench.job, *tensorOf({1001, 700}, values, DType::BF16), {{-5, 2000}, {0, 2000}}, 88, 126);
        QCOMPARE(map->width, 88);
        QCOMPARE(map->height, 126);
        QCOMPARE(map->cellAt(1000, 699)->peak, -9.0F);
        QCOMPARE(std::ranges::count(map->cells, 0.25F, &Heatmap::Cell::peak), 88 * 126 - 1);
        QCOMPARE(map->cellAt(7, 0)->zeros, 0.125F);
        QCOMPARE(map->cellAt(8, 0)->zeros, 0.0F);
        QVERIFY(map->cellAt(1001, 0) == nullptr);
    }

    void tilesGiveWhatAPlainReductionGives() {
        Bench bench;
        constexpr int64_t rows = 900;
        constexpr int64_t columns = 1100;
        const std::vector<float> values = normalValues(rows * columns, 1);
        const TensorPtr tensor = tensorOf({rows, columns}, values);
        // Each view finds some tiles of those before it.
        for (const Region view : {Region{{301, 400}, {407, 500}}, {{0, 400}, {0, 500}}, {{500, 400}, {600, 500}}}) {
            const auto map = heatmapOf(bench.job, *tensor, view, 200, 200);
            std::vector<float> peaks(map->cells.size());
            for (int64_t row = map->region.rows.first; row < map->region.rows.end(); ++row) {
                for (int64_t column = map->region.columns.first; column < map->region.columns.end(); ++column) {
                    float& peak = peaks[static_cast<size_t>(map->cellAt(row, column) - map->cells.data())];
                    const float value = values[static_cast<size_t>(row * columns + column)];
                    peak = std::abs(value) > std::abs(peak) ? value : peak;
                }
            }
            QVERIFY(map->rowStep > 1 && map->region.rows.end() >= view.rows.end());
            QVERIFY(std::ranges::equal(peaks, map->cells, {}, {}, &Heatmap::Cell::peak));
        }
    }

    void aSketchIsMarkedAndOnlyForLargeTensors() {
        Bench bench;
        const Region whole{{0, 4200}, {0, 2048}};
        const TensorPtr large = tensorOf({4200, 2048}, std::vector<float>(size_t{4200} * 2048, 2), DType::BF16);
        QVERIFY(sketchOf(bench.job, *normalTensor({4200, 8}, 1), whole, 100, 100) == nullptr);
        QVERIFY(sketchOf(bench.job, *large, whole, 100, 100)->isSampled);
        QVERIFY(!heatmapOf(bench.job, *large, whole, 100, 100)->isSampled);
        QVERIFY(sketchOf(bench.job, *large, whole, 100, 100) == nullptr);
    }

    void everySheetShowsEachEntryWhereItSays() {
        Bench bench;
        const Shape shape{12, 3, 2, 5};
        const std::vector<float> values = normalValues(elementCount(shape), 1);
        for (const Sheet& sheet :
             {Sheet::flattened(shape), Sheet::kernels(shape), Sheet::slice(shape, 3, 1, {7, 0, 1, 0})}) {
            const std::vector<float> shown = floatsOf(bench.job, *sheet.of(tensorOf(shape, values)));
            QCOMPARE(std::ssize(shown), sheet.size().rows * sheet.size().columns);
            for (int64_t at = 0; at < std::ssize(shown); ++at) {
                const Spot spot{at / sheet.size().columns, at % sheet.size().columns};
                const Shape index = sheet.indexAt(spot);
                QCOMPARE(shown[static_cast<size_t>(at)],
                         values[static_cast<size_t>(((index[0] * 3 + index[1]) * 2 + index[2]) * 5 + index[3])]);
                QVERIFY(sheet.spotOf(index) == spot);
            }
        }
        QCOMPARE(parseIndex("[1][-1]", {4, 5}).value_or(Shape()), (Shape{1, 4}));
        for (const char* outside : {"1", "4, 0", "0, -6", "1, 2, 3", "a, b"}) {
            QVERIFY(!parseIndex(outside, {4, 5}));
        }
    }

    void aZoomedHeatmapHoldsTheValuesThemselves() {
        Bench bench;
        for (const int64_t columns : {int64_t{300}, chunkElements + 300}) {
            const std::vector<float> values = normalValues(5 * columns, 1);
            const auto map =
                heatmapOf(bench.job, *tensorOf({5, columns}, values), {{2, 3}, {columns - 40, 40}}, 100, 100);
            for (int64_t row = 2; row < 5; ++row) {
                for (int64_t column = columns - 40; column < columns; ++column) {
                    QCOMPARE(map->cellAt(row, column)->peak, values[static_cast<size_t>(row * columns + column)]);
                }
            }
        }
    }

    void aHistogramAccountsForEveryValue() {
        Bench bench;
        std::vector<float> values = normalValues(300'000, 1);
        std::ranges::copy(std::array{0.0F, -0.0F, NAN, INFINITY, 1000.0F}, values.begin());
        for (const DType dtype : {DType::BF16, DType::F32, DType::F64}) {
            const TensorPtr tensor = tensorOf({300'000}, values, dtype);
            const ValueSummary summary = summarizeValues(bench.job, *tensor);
            const Histogram histogram = binned(*summary.distribution, summary.bulk.low, summary.bulk.high, 160);
            QCOMPARE(summary.statistics.zeros, 2);
            QCOMPARE(summary.statistics.nans + summary.statistics.infinities, 2);
            QVERIFY(histogram.high < 1);
            const std::vector<float> held = floatsOf(bench.job, *tensor);
            const auto inFirstHalf = std::ranges::count_if(held, [&](float value) {
                return value != 0 && value >= histogram.low && value < (histogram.low + histogram.high) / 2;
            });
            const double drawn = std::accumulate(histogram.counts.begin(),
                                                 histogram.counts.begin() + std::ssize(histogram.counts) / 2, 0.0);
            QVERIFY(std::abs(drawn - static_cast<double>(inFirstHalf)) < 10);
            const Histogram whole = binned(*summary.distribution, summary.whole.low, summary.whole.high, 160);
            QVERIFY(std::ranges::all_of(histogram.counts, [](double count) { return count == std::round(count); }));
            QCOMPARE(std::llround(std::accumulate(whole.counts.begin(), whole.counts.end(), 0.0)), 300'000 - 4);
        }
    }

    void flatAndEmptyTensorsHaveASummary() {
        Bench bench;
        for (const std::vector<float>& values :
             std::vector<std::vector<float>>{{}, {0, 0}, {-1, -1}, {NAN}, {3e38F, -3e38F}}) {
            const TensorPtr tensor = tensorOf({std::ssize(values)}, values);
            const ValueSummary summary = summarizeValues(bench.job, *tensor);
            for (const Interval range : {summary.bulk, summary.whole, summary.colourRange(1)}) {
                QVERIFY(range.low < range.high && std::isfinite(range.high - range.low));
            }
        }
    }

    void anErrorBeyondFloatsRangeIsStillMeasured() {
        const std::array<float, 3> before{1e30F, 1e-30F, 7};
        const std::array<float, 3> after{0, 0, INFINITY};
        const auto measure = [&](size_t index) {
            const Values old{DType::F32, reinterpret_cast<const std::byte*>(&before[index])};
            return measureChange(&old, {DType::F32, reinterpret_cast<const std::byte*>(&after[index])}, 1);
        };
        QVERIFY(std::abs(measure(0).rmse() / 1e30 - 1) < 1e-6);
        QVERIFY(std::abs(measure(1).rmse() / 1e-30 - 1) < 1e-6);
        QCOMPARE(measure(2).overflowed, 1);
    }
};

REGISTER_TEST(AnalysisTest)
#include "test_analysis.moc"
