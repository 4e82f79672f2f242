#include "support/fixtures.h"
#include "support/simd.h"

#include "compute/cpu/four_bit.h"
#include "compute/cpu/kernels.h"

#include <hwy/targets.h>

#include <bit>
#include <cmath>
#include <numeric>
#include <set>

using namespace ws;
using namespace ws::test;

namespace {

constexpr uint8_t guardByte = 0xCD;
constexpr float guardFloat = -77;

/// Outputs with guard values past their ends.
struct Encoded {
    std::vector<uint8_t> codes;
    std::vector<float> absmax;

    template <typename Encode>
    Encoded(Nf4Chunk chunk, const Encode& encode)
        : codes(static_cast<size_t>(nf4ByteCount(chunk)) + 32, guardByte),
          absmax(static_cast<size_t>(nf4BlockCount(chunk)) + 4, guardFloat) {
        chunk.codes = codes.data();
        chunk.absmax = absmax.data();
        encode(chunk);
    }

    bool operator==(const Encoded&) const = default;
};

bool isClose(double found, double expected) {
    return std::abs(found - expected) < 1e-12;
}

void compareSums(std::span<const float> first, const float* second) {
    cpu::ShiftedSums shifted{};
    cpu::PairSums pairs;
    for (size_t index = 0; index < first.size(); ++index) {
        const double a = first[index];
        const double b = second[index];
        shifted.sum += a - first[0];
        shifted.squares += (a - first[0]) * (a - first[0]);
        pairs = {pairs.unequal + (a != b ? 1 : 0), std::max(pairs.largestDifference, std::abs(a - b)),
                 pairs.squaredDifferences + (a - b) * (a - b), pairs.squaredFirst + a * a, pairs.squaredSecond + b * b};
    }
    const cpu::ShiftedSums sums = cpu::shiftedSums(first.data(), std::ssize(first));
    QVERIFY(sums.min == std::ranges::min(first) && sums.max == std::ranges::max(first));
    QCOMPARE(sums.zeros, std::ranges::count(first, 0.0F));
    QVERIFY(isClose(sums.sum, shifted.sum) && isClose(sums.squares, shifted.squares));
    const cpu::PairSums found = cpu::pairSums(first.data(), second, std::ssize(first));
    QCOMPARE(found.unequal, pairs.unequal);
    QVERIFY(isClose(found.largestDifference, pairs.largestDifference) &&
            isClose(found.squaredDifferences, pairs.squaredDifferences));
    QVERIFY(isClose(found.squaredFirst, pairs.squaredFirst) && isClose(found.squaredSecond, pairs.squaredSecond));
}

/// The outputs are one longer, and that entry must stay as it was.
void compareFolds(std::span<const float> values) {
    std::vector<double> squares(values.size() + 1, 1);
    std::vector<float> sums(squares.size(), 1);
    std::vector<uint32_t> peaks(squares.size(), 0);
    std::vector<uint32_t> zeros(squares.size(), 1);
    const double total = cpu::addSquares(values.data(), std::ssize(values), squares.data());
    cpu::addScaled(2, values.data(), std::ssize(values), sums.data());
    cpu::foldPeaks(values.data(), std::ssize(values), peaks.data(), zeros.data());
    for (size_t index = 0; index < squares.size(); ++index) {
        const float value = index < values.size() ? values[index] : 0;
        QVERIFY(isClose(squares[index], 1 + double{value} * value));
        QCOMPARE(sums[index], 1 + 2 * value);
        QCOMPARE(std::rotr(peaks[index], 1), std::bit_cast<uint32_t>(value));
        QCOMPARE(zeros[index], index < values.size() && value == 0 ? 2U : 1U);
    }
    QVERIFY(isClose(total, std::accumulate(squares.begin(), squares.end(), -static_cast<double>(squares.size()))));
}

} // namespace

class ComputeTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void dispatchReachesEveryTarget() {
        std::set<std::string> names;
        forEachSimdTarget([&] { names.insert(cpu::simdTarget()); });
        QCOMPARE(names.size(), hwy::SupportedAndGeneratedTargets().size());
    }

    void reductionsEqualPlainLoopsAtEveryLength() {
        std::vector<float> first = normalValues(200, 1);
        std::vector<float> second = normalValues(200, 2);
        first[5] = first[70] = second[70] = 0;
        forEachSimdTarget([&] {
            for (size_t count = 1; count < 150 && !QTest::currentTestFailed(); ++count) {
                compareSums(std::span(first).subspan(1, count), &second[1]);
                compareFolds(std::span(first).subspan(1, count));
            }
        });
    }

    void nf4EqualsTheReferenceAtEveryLength() {
        Bench bench;
        for (const auto& [dtype, type] :
             {std::pair{DType::F32, WsFloat32}, {DType::F16, WsFloat16}, {DType::BF16, WsBfloat16}}) {
            const std::string values = readAll(bench.job, *normalTensor({5000}, 1, dtype));
            forEachSimdTarget([&, size = bytesOf(dtype), valueType = type] {
                for (int64_t count = 0; count < 4900; count += count < 260 ? 1 : 463) {
                    for (const int64_t blockSize : {32, 64, 256}) {
                        const Nf4Chunk chunk{
                            values.data() + count % 5 * size, valueType, count, blockSize, nullptr, nullptr};
                        QVERIFY(Encoded(chunk, cpu::encodeNf4) ==
                                Encoded(chunk, [](const Nf4Chunk& each) { encodeNf4Reference(each); }));
                    }
                }
            });
        }
    }

    void nf4ScalesRevealNanAndInfinity() {
        forEachSimdTarget([] {
            for (const uint16_t bad : {floatToFloat16(NAN), floatToFloat16(-INFINITY)}) {
                for (size_t position = 0; position < 70; ++position) {
                    std::vector<uint16_t> values(70, floatToFloat16(1));
                    values[position] = bad;
                    const Encoded encoded({values.data(), WsFloat16, 70, 64, nullptr, nullptr}, cpu::encodeNf4);
                    QVERIFY(!std::isfinite(encoded.absmax[position / 64]));
                }
            }
        });
    }

    void decodingEqualsTheReference() {
        std::vector<uint8_t> codes(256);
        std::iota(codes.begin(), codes.end(), 0);
        const std::vector<float> scales = normalValues(256, 2);
        const std::vector<float> levels = normalValues(16, 3);
        forEachSimdTarget([&] {
            for (int64_t count = 0; count <= 512; ++count) {
                const Packed4Bit packed{codes.data(), scales.data(), levels.data(), count, count % 3 == 0 ? 6 : 64};
                std::vector<float> expected(550, guardFloat);
                std::vector<float> decoded = expected;
                decode4BitReference(packed, expected.data());
                cpu::decode4Bit(packed, decoded.data());
                QCOMPARE(decoded, expected);
            }
        });
    }

    void wideningGivesTheBitsOfTheTable() {
        std::vector<uint16_t> codes(UINT16_MAX);
        std::iota(codes.begin(), codes.end(), 0);
        const auto* bytes = reinterpret_cast<const std::byte*>(codes.data());
        forEachSimdTarget([&] {
            for (const DType dtype : {DType::F16, DType::BF16}) {
                std::vector<float> expected(codes.size());
                std::vector<float> widened(codes.size());
                elementType(dtype).toFloats(bytes, std::ssize(codes), expected.data());
                cpu::toFloats(dtype, bytes, std::ssize(codes), widened.data());
                QVERIFY(std::ranges::equal(widened, expected, {}, bitsOfFloat, bitsOfFloat));
            }
        });
    }

    void reductionsCoverEveryTail() {
        const std::vector<float> twos(100, 2);
        const std::vector<float> zeros(100, -0.0F);
        forEachSimdTarget([&] {
            for (int count = 0; count < 100; ++count) {
                const WsErrorSums zeroed = cpu::errorSumsBetween(twos.data(), zeros.data(), count);
                QCOMPARE(zeroed.squares, static_cast<float>(4 * count));
                QCOMPARE(zeroed.zeros, count);
                QCOMPARE(zeroed.lostZeros, 0);
                const WsErrorSums filled = cpu::errorSumsBetween(zeros.data(), twos.data(), count);
                QCOMPARE(filled.zeros, 0);
                QCOMPARE(filled.lostZeros, count);
                QCOMPARE(cpu::errorSumsBetween(zeros.data(), zeros.data(), count).lostZeros, 0);
            }
        });
    }
};

REGISTER_TEST(ComputeTest)
#include "test_compute.moc"
