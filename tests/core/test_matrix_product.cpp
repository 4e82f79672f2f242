#include "support/fixtures.h"
#include "support/simd.h"

#include "compute/cpu/matrix_product.h"
#include "compute/trial.h"

#include <hwy/aligned_allocator.h>

#include <cmath>

using namespace ws;
using namespace ws::test;

namespace {

using Factor = cpu::StridedMatrix<const float>;

/// Stands between a result's rows, and must stay.
constexpr float gapValue = 7;

struct PackedFactor {
    PackedFactor(const Job& job, const Factor& matrix, cpu::Arithmetic arithmetic)
        : panels{matrix.rows, matrix.columns, arithmetic},
          words(hwy::AllocateAligned<float>(static_cast<size_t>(panels.wordCount()))) {
        panels.words = words.get();
        cpu::packMatrix(job, matrix, panels);
    }

    cpu::Panels panels;
    hwy::AlignedFreeUniquePtr<float[]> words;
};

Factor transposedFactor(const Factor& matrix) {
    return {matrix.values, matrix.columns, matrix.rows, matrix.columnStride, matrix.rowStride};
}

/// Each row is followed by a gap. It starts as all `gapValue`.
std::vector<float> productOf(const Job& job, const Factor& left, const Factor& right, cpu::Arithmetic arithmetic) {
    std::vector<float> values(static_cast<size_t>(left.rows * (right.columns + 1)), gapValue);
    const cpu::StridedMatrix<float> out{values.data(), left.rows, right.columns, right.columns + 1};
    const PackedFactor packed(job, right, arithmetic);
    if (left.columnStride == 1) {
        cpu::multiply(job, left, packed.panels, out);
    } else if (left.values == right.values) {
        cpu::addTransposedProduct(job, packed.panels, packed.panels, out);
    } else {
        cpu::addTransposedProduct(job, PackedFactor(job, transposedFactor(left), arithmetic).panels, packed.panels,
                                  out);
    }
    return values;
}

/// Errors are measured against the lengths of the two factors.
void verifyProduct(const Job& job, const Factor& left, const Factor& right, cpu::Arithmetic arithmetic,
                   double slack = 1) {
    const std::vector<float> found = productOf(job, left, right, arithmetic);
    for (int64_t row = 0; row < left.rows; ++row) {
        const float* own = found.data() + row * (right.columns + 1);
        QCOMPARE(own[right.columns], gapValue);
        for (int64_t column = 0; column < (left.values == right.values ? row + 1 : right.columns);
             column += 1 + row % 5) {
            std::array<double, 3> sums{};
            for (int64_t index = 0; index < left.columns; ++index) {
                const double first = left.values[row * left.rowStride + index * left.columnStride];
                const double second = right.values[index * right.rowStride + column * right.columnStride];
                sums = {sums[0] + first * second, sums[1] + first * first, sums[2] + second * second};
            }
            const double error = std::abs(own[column] - sums[0] - (left.columnStride == 1 ? 0 : gapValue));
            QVERIFY(error <
                    1e-6 + slack * (arithmetic == cpu::Arithmetic::Int16 ? 1e-4 : 2e-6) * std::sqrt(sums[1] * sums[2]));
        }
    }
}

/// The kernels have one target more than the others, which is the best where the processor has it.
void forEachArithmetic(const std::function<void(cpu::Arithmetic)>& check) {
    const auto checkBoth = [&] {
        check(cpu::Arithmetic::Float32);
        if (cpu::multipliesInt16()) {
            check(cpu::Arithmetic::Int16);
        }
    };
    checkBoth();
    forEachSimdTarget(checkBoth);
}

} // namespace

class MatrixProductTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void everyShapeAndLayoutGivesTheProduct() {
        const Bench bench(3);
        const std::vector<float> values = ordinaryValues(200'000);
        const float* other = values.data() + 100'001;
        forEachArithmetic([&](cpu::Arithmetic arithmetic) {
            for (const auto [rows, depth, columns] :
                 {std::array<int64_t, 3>{1, 1, 1}, {2, 31, 64}, {7, 64, 129}, {200, 35, 70}, {13, 1283, 66}}) {
                const Factor left{values.data(), rows, depth, depth + 3};
                const Factor right{other, depth, columns, columns + 1};
                verifyProduct(bench.job, left, right, arithmetic);
                verifyProduct(bench.job, left, {other, depth, columns, 1, depth}, arithmetic);
                const Factor tokens{values.data(), depth, rows, rows + 1};
                verifyProduct(bench.job, transposedFactor(tokens), right, arithmetic);
                verifyProduct(bench.job, transposedFactor(tokens), tokens, arithmetic);
            }
        });
    }

    void theLargestSumsDoNotOverflow() {
        const Bench bench;
        std::vector<float> values(4000, -1e6F);
        std::fill_n(values.begin() + 2001, 1999, 0.0F);
        forEachArithmetic([&](cpu::Arithmetic arithmetic) {
            const std::vector<float> copy = values;
            // Equal values are all rounded the same way, so their errors add up.
            verifyProduct(bench.job, {values.data(), 2, 2000, 2000}, {copy.data(), 2000, 2, 1, 2000}, arithmetic, 10);
        });
    }

    void whatIsNotFiniteStaysSo() {
        const Bench bench;
        forEachArithmetic([&](cpu::Arithmetic arithmetic) {
            for (const float bad : {NAN, INFINITY}) {
                const std::vector<float> good = ordinaryValues(200);
                std::vector<float> values = good;
                values[150] = bad;
                const std::vector<float> found =
                    productOf(bench.job, {values.data(), 2, 100, 100}, {good.data(), 100, 1, 1}, arithmetic);
                QVERIFY(std::isfinite(found[0]) && !std::isfinite(found[2]));
                QVERIFY(!std::isfinite(
                    productOf(bench.job, {good.data(), 1, 200, 200}, {values.data(), 200, 1, 1}, arithmetic)[0]));
            }
        });
    }

    void threadsAndOtherRowsChangeNothing() {
        const std::vector<float> values = ordinaryValues(800'000);
        const Factor right{values.data() + 1, 700, 1000, 1000};
        for (const cpu::Arithmetic arithmetic : {cpu::Arithmetic::Float32, cpu::Arithmetic::Int16}) {
            const std::vector<float> few = productOf(Bench(1).job, {values.data(), 5, 700, 700}, right, arithmetic);
            const std::vector<float> many = productOf(Bench(4).job, {values.data(), 300, 700, 700}, right, arithmetic);
            QVERIFY(std::equal(few.begin(), few.end(), many.begin()));
        }
    }
};

REGISTER_TEST(MatrixProductTest)
#include "test_matrix_product.moc"
