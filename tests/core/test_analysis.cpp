#include "support/fixtures.h"

#include "analysis/change.h"
#include "analysis/heatmap.h"
#include "analysis/portrait.h"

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
            heatmapOf(bench.job, *tensorOf({1001, 700}, values, DType::BF16), {{-5, 2000}, {0, 2000}}, 70, 101);
        QCOMPARE(map->width, 70);
        QCOMPARE(map->height, 101);
        QCOMPARE(map->cellAt(1000, 699)->peak, -9.0F);
        QCOMPARE(std::ranges::count(map->cells, 0.25F, &Heatmap::Cell::peak), 70 * 101 - 1);
        QCOMPARE(map->cellAt(9, 0)->zeros, 0.1F);
        QCOMPARE(map->cellAt(10, 0)->zeros, 0.0F);
        QVERIFY(map->cellAt(1001, 0) == nullptr);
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
            const Portrait portrait = portraitOf(bench.job, *tensor, *tensor);
            const Histogram& histogram = portrait.after;
            QCOMPARE(portrait.statistics.zeros, 2);
            QCOMPARE(portrait.statistics.nans + portrait.statistics.infinities, 2);
            QVERIFY(histogram.high < 1);
            const std::vector<float> held = floatsOf(bench.job, *tensor);
            const auto inFirstHalf = std::ranges::count_if(held, [&](float value) {
                return value != 0 && value >= histogram.low && value < (histogram.low + histogram.high) / 2;
            });
            const double drawn = std::accumulate(histogram.counts.begin(),
                                                 histogram.counts.begin() + std::ssize(histogram.counts) / 2, 0.0);
            QVERIFY(std::abs(drawn - static_cast<double>(inFirstHalf)) < 10);
            QVERIFY(portrait.beyondHistogram >= 1 && portrait.beyondHistogram <= 150);
        }
    }

    void flatAndEmptyTensorsHaveAPortrait() {
        Bench bench;
        for (const std::vector<float>& values :
             std::vector<std::vector<float>>{{}, {0, 0}, {-1, -1}, {NAN}, {3e38F, -3e38F}}) {
            const TensorPtr tensor = tensorOf({std::ssize(values)}, values);
            const Portrait portrait = portraitOf(bench.job, *tensor, *tensor);
            QVERIFY(portrait.after.low < portrait.after.high && portrait.colourLimit > 0);
            QCOMPARE(portrait.beyondHistogram, 0);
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

QTEST_GUILESS_MAIN(AnalysisTest)
#include "test_analysis.moc"
