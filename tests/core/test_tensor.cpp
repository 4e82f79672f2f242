#include "support/fixtures.h"

#include "tensor/float_bits.h"
#include "tensor/layout.h"

#include <cmath>
#include <numeric>
#include <random>

using namespace ws;
using namespace ws::test;

class TensorTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void everyHalfSurvivesARoundTrip() {
        for (uint32_t code = 0; code <= UINT16_MAX; ++code) {
            const auto bits = static_cast<uint16_t>(code);
            QVERIFY(std::isnan(float16ToFloat(bits)) || floatToFloat16(float16ToFloat(bits)) == bits);
            QVERIFY(std::isnan(bfloat16ToFloat(bits)) || floatToBfloat16(bfloat16ToFloat(bits)) == bits);
        }
    }

    void typesRefuseValuesTheyCannotHold() {
        std::array<std::byte, 16> element{};
        const auto holds = [&](DType dtype, double value) {
            return elementType(dtype).fromDouble(value, element.data());
        };
        QVERIFY(holds(DType::I8, -128) && !holds(DType::I8, 128) && !holds(DType::U8, -1) && !holds(DType::I32, 0.5));
        QVERIFY(holds(DType::F16, 65504) && !holds(DType::F16, 70000) && holds(DType::F16, -INFINITY));
        QVERIFY(!holds(DType::I64, 0x1p63) && !holds(DType::I64, NAN) && !holds(DType::Bool, 2));
        QVERIFY(holds(DType::F8E4M3, 448) && !holds(DType::F8E4M3, 500) && !holds(DType::F8E8M0, 0));
    }

    void sizesDoNotWrap() {
        VERIFY_FAILS(elementCount({int64_t{1} << 32, int64_t{1} << 32}), "64 bits");
        VERIFY_FAILS(elementCount({0, int64_t{1} << 32, int64_t{1} << 32}), "64 bits");
    }

    void anyRangeOfAnyStridedViewIsRight() {
        Bench bench;
        std::mt19937 random(1);
        const auto below = [&](int64_t limit) { return std::uniform_int_distribution<int64_t>(0, limit - 1)(random); };
        std::vector<float> indices(200'000);
        std::iota(indices.begin(), indices.end(), 0.0F);
        const TensorPtr storage = tensorOf({std::ssize(indices)}, indices);
        for (int round = 0; round < 500; ++round) {
            Shape shape;
            Shape strides;
            for (int64_t rank = 1 + below(4); rank > 0; --rank) {
                shape.push_back(1 + below(9));
                strides.push_back(below(below(2) == 0 ? 4 : 6000));
            }
            const int64_t first = below(elementCount(shape));
            const Range range{first, 1 + below(elementCount(shape) - first)};
            std::vector<float> read(static_cast<size_t>(range.count));
            stridedView(storage, shape, strides)
                ->prepare(bench.job)
                .values(range, reinterpret_cast<std::byte*>(read.data()));
            for (int64_t index = range.first; index < range.end(); ++index) {
                int64_t expected = 0;
                int64_t rest = index;
                for (size_t dim = shape.size(); dim-- > 0; rest /= shape[dim]) {
                    expected += rest % shape[dim] * strides[dim];
                }
                QCOMPARE(static_cast<int64_t>(read[static_cast<size_t>(index - first)]), expected);
            }
        }
    }
};

REGISTER_TEST(TensorTest)
#include "test_tensor.moc"
