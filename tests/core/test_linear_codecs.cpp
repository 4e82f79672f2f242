#include "support/fixtures.h"
#include "support/simd.h"

#include "compute/cpu/four_bit.h"
#include "compute/cpu/kernels.h"
#include "compute/cpu/linear.h"
#include "compute/cpu/tasks.h"
#include "model/packed/bnb4.h"
#include "model/packed/encoder.h"
#include "model/packed/group_maxima.h"
#include "model/packed/linear_write.h"

#include <numeric>

using namespace ws;
using namespace ws::test;

namespace {

constexpr uint8_t codecGuardByte = 0xCD;
constexpr float codecGuardFloat = -77;
constexpr size_t guards = 32;
constexpr std::array sourceTypes{DType::F32, DType::F16, DType::BF16};
constexpr std::array linearTypes{LinearType::Int4, LinearType::Int8, LinearType::Fp8, LinearType::LlmInt8};

template <typename Element>
std::vector<Element> guarded(int64_t count, Element guard) {
    return std::vector<Element>(static_cast<size_t>(count) + guards, guard);
}

bool haveSameBits(const std::vector<float>& first, const std::vector<float>& second) {
    return std::ranges::equal(first, second, {}, bitsOfFloat, bitsOfFloat);
}

/// Stretches of ordinary values, of zeros, and of the denormals of float32 and of float16.
std::string awkwardValues(DType dtype) {
    std::vector<float> values = normalValues(3000, 1);
    for (size_t index = 0; index < values.size(); ++index) {
        values[index] *= std::array{1.0F, 0.0F, 1e-39F, 1e-6F, 1e-44F, 1e4F}[index / 500];
    }
    Bench bench;
    return readAll(bench.job, *tensorOf({std::ssize(values)}, values, dtype));
}

/// Every short length, from starts that move through the stretches and the alignments, and then all the values.
void forEachStretch(const std::function<void(const FloatValues&)>& check) {
    for (const DType dtype : sourceTypes) {
        const std::string bytes = awkwardValues(dtype);
        forEachSimdTarget([&] {
            for (int64_t count = 0; count < 200 && !QTest::currentTestFailed(); ++count) {
                check({bytes.data() + count * 467 % 2800 * bytesOf(dtype), valueTypeOf(dtype), count});
            }
            check({bytes.data(), valueTypeOf(dtype), 3000});
        });
    }
}

void compareLinear(const LinearGroups& groups, const FloatValues& values) {
    const int64_t bytes = linearCodeBytes(groups.type, groups.count);
    std::vector<uint8_t> codes = guarded(bytes, codecGuardByte);
    std::vector<uint8_t> expectedCodes = codes;
    cpu::encodeLinear(groups, values, codes.data());
    for (int64_t byte = 0; byte < bytes; ++byte) {
        expectedCodes[static_cast<size_t>(byte)] = linearByte(groups, values, byte);
    }
    QCOMPARE(codes, expectedCodes);
    std::vector<float> decoded = guarded(groups.count, codecGuardFloat);
    std::vector<float> expected = decoded;
    cpu::decodeLinear(groups, codes.data(), decoded.data());
    for (int64_t index = 0; index < groups.count; ++index) {
        expected[static_cast<size_t>(index)] = linearElement(groups, codes.data(), index);
    }
    QVERIFY(haveSameBits(decoded, expected));
}

/// The scales are a little small, so that some values are clamped.
void compareWithOwnScales(LinearType type, FloatValues values, int64_t groupSize, int64_t skipped) {
    values.count -= type == LinearType::Int4 ? values.count % 2 : 0;
    const float fullScale = type == LinearType::Int4 ? 9 : type == LinearType::Int8 ? 140 : 500;
    std::vector<float> scales;
    for (int64_t first = -skipped; first < values.count; first += groupSize) {
        const float largest =
            largestMagnitude(values, std::max<int64_t>(first, 0), std::min(values.count, first + groupSize));
        scales.push_back(type == LinearType::LlmInt8 ? float16ToFloat(floatToFloat16(largest))
                                                     : std::max(largest / fullScale, 0x1p-149F));
    }
    compareLinear({type, values.count, groupSize, skipped, scales.data()}, values);
}

void compareFp4(const FloatValues& values, int64_t blockSize) {
    std::vector<uint8_t> codes = guarded(ceilDiv(values.count, 2), codecGuardByte);
    std::vector<float> absmax = guarded(ceilDiv(values.count, blockSize), codecGuardFloat);
    std::vector<uint8_t> expectedCodes = codes;
    std::vector<float> expectedAbsmax = absmax;
    cpu::encodeFp4({values.data, values.type, values.count, blockSize, codes.data(), absmax.data()});
    encodeFp4Reference(
        {values.data, values.type, values.count, blockSize, expectedCodes.data(), expectedAbsmax.data()});
    QCOMPARE(codes, expectedCodes);
    QVERIFY(haveSameBits(absmax, expectedAbsmax));
}

void compareNested(const float* scales, int64_t count, float offset) {
    std::vector<uint8_t> codes = guarded(count, codecGuardByte);
    std::vector<float> decoded = guarded(count, codecGuardFloat);
    std::vector<uint8_t> expectedCodes = codes;
    std::vector<float> expected = decoded;
    const NestedBlock block = cpu::encodeNestedScales(scales, count, offset, codes.data());
    cpu::decodeNestedScales(block, codes.data(), count, decoded.data());
    QCOMPARE(bitsOfFloat(block.absmax), bitsOfFloat(nestedAbsmax(scales, count, offset)));
    for (size_t index = 0; index < static_cast<size_t>(count); ++index) {
        expectedCodes[index] = nestedCode(block, scales[index]);
        expected[index] = nestedScale(block, expectedCodes[index]);
    }
    QCOMPARE(codes, expectedCodes);
    QVERIFY(haveSameBits(decoded, expected));
}

/// Each value, read from anywhere, is one of the levels that the encoder names for it.
void checkLevels(Job& job, const Weight& weight) {
    const Encoder& encoder = *weight.packing->encoder;
    const std::vector<float> all = floatsOf(job, *weight.values);
    const Range range{std::ssize(all) / 2 - 4099, 9001};
    std::vector<float> part(static_cast<size_t>(range.count));
    cpu::readFloats(weight.values->prepare(job), DType::F32, range, part.data());
    QVERIFY(std::equal(part.begin(), part.end(), all.begin() + range.first));
    const Range units = encoder.unitsAround(range);
    const std::string input = readAll(job, *encoder.input());
    const std::byte* values = std::as_bytes(std::span(input)).data() + units.first * bytesOf(encoder.input()->dtype());
    int64_t found = 0;
    encoder.prepare(job)(units, values, nullptr, [&](const Encoder::Encoded& encoded) {
        for (int64_t index = range.first; index < range.end(); index += 100) {
            const std::vector<float> levels = encoded.levels(index - units.first);
            found += std::ranges::count(levels, all[static_cast<size_t>(index)]) > 0 ? 1 : 0;
        }
    });
    QCOMPARE(found, ceilDiv(range.count, 100));
}

Weight weightOf(const Shape& shape) {
    const TensorPtr values = normalTensor(shape, 3, DType::BF16);
    return {"fc.weight", "fc.weight", Role::Linear, values, values};
}

} // namespace

class LinearCodecsTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void maximaEqualTheReferenceAtEveryLength() {
        forEachStretch([](const FloatValues& values) {
            for (const int64_t size : {1, 32, 45, 128}) {
                std::vector<float> maxima = guarded(ceilDiv(values.count, size), codecGuardFloat);
                std::vector<float> expected = maxima;
                cpu::groupMaxima(values, size, maxima.data());
                for (int64_t first = 0; first < values.count; first += size) {
                    expected[static_cast<size_t>(first / size)] =
                        largestMagnitude(values, first, std::min(values.count, first + size));
                }
                QVERIFY(haveSameBits(maxima, expected));
            }
        });
    }

    void maximaRevealNanAndInfinity() {
        Bench bench;
        for (const DType dtype : sourceTypes) {
            for (size_t position = 0; position < 70; ++position) {
                std::vector<float> values(70, -3);
                values[position] = position % 3 == 0 ? -INFINITY : NAN;
                const std::string bytes = readAll(bench.job, *tensorOf({70}, values, dtype));
                forEachSimdTarget([&] {
                    float largest = 0;
                    cpu::groupMaxima({bytes.data(), valueTypeOf(dtype), 70}, 70, &largest);
                    QVERIFY(!std::isfinite(largest));
                });
            }
        }
    }

    void linearCodesEqualTheReferenceAtEveryLength() {
        forEachStretch([](const FloatValues& values) {
            for (const LinearType type : linearTypes) {
                compareWithOwnScales(type, values, 32, 0);
                compareWithOwnScales(type, values, 128, 50);
                compareWithOwnScales(type, values, type == LinearType::Int4 ? 46 : 45, 2);
            }
        });
    }

    void tiesRoundAlike() {
        std::vector<float> values;
        for (int step = -1016; step < 1016; ++step) {
            const float eighths = static_cast<float>(step) / 8;
            // The last lies between two float16 values that get different codes.
            values.insert(values.end(), {eighths, eighths / 128, eighths * 0.999F, eighths * (1 - 0x1p-12F)});
        }
        forEachSimdTarget([&] {
            for (const LinearType type : linearTypes) {
                const float scale = type == LinearType::LlmInt8 ? 127 : 1;
                const int64_t count = std::ssize(values);
                compareLinear({type, count, count, 0, &scale}, {values.data(), WsFloat32, count});
            }
        });
        QCOMPARE(linearCode(LinearType::Int4, 2.5, 1), 10U);
        QCOMPARE(linearCode(LinearType::Int4, -7.5, 1), 0U);
        QCOMPARE(linearCode(LinearType::Int8, 127.5, 1), 255U);
    }

    void everyFp8CodeDecodesAsTheTypeTableSays() {
        std::array<uint8_t, 256> codes{};
        std::iota(codes.begin(), codes.end(), 0);
        std::array<float, 256> expected{};
        elementType(DType::F8E4M3).toFloats(std::as_bytes(std::span(codes)).data(), 256, expected.data());
        forEachSimdTarget([&] {
            const float scale = 1;
            std::array<float, 256> decoded{};
            cpu::decodeLinear({LinearType::Fp8, 256, 256, 0, &scale}, codes.data(), decoded.data());
            for (const uint32_t code : codes) {
                if (std::isnan(expected[code])) {
                    QVERIFY(std::isnan(decoded[code]) && std::isnan(fp8Value(code)));
                } else {
                    QVERIFY(decoded[code] == expected[code] && fp8Value(code) == expected[code]);
                    QCOMPARE(fp8Code(decoded[code]), code);
                }
            }
        });
    }

    void fp4EqualsTheReferenceAtEveryLength() {
        forEachStretch([](const FloatValues& values) {
            for (const int64_t blockSize : {32, 64, 256}) {
                compareFp4(values, blockSize);
            }
        });
        std::vector<float> bounds(64, 1);
        for (int rank = 0; rank < nf4LevelCount - 1; ++rank) {
            bounds[2 * static_cast<size_t>(rank)] = fp4UpperBound(rank);
            bounds[2 * static_cast<size_t>(rank) + 1] = std::nextafter(fp4UpperBound(rank), 2.0F);
        }
        forEachSimdTarget([&] { compareFp4({bounds.data(), WsFloat32, 64}, 64); });
    }

    void nestedScalesEqualTheReferenceAtEveryLength() {
        forEachStretch([](const FloatValues& values) {
            if (values.type == WsFloat32) {
                const auto* scales = static_cast<const float*>(values.data);
                compareNested(scales, values.count, 0);
                compareNested(scales, values.count, scales[3]);
            }
        });
    }

    void valuesLieOnTheirLevels() {
        Bench bench;
        for (const auto& [settings, columns] : {std::pair{LinearSettings{LinearType::Int4, 32}, int64_t{9600}},
                                                {{LinearType::Int8, 128}, 9600},
                                                {{LinearType::LlmInt8}, 9601},
                                                {{LinearType::Fp8}, 5003},
                                                {{LinearType::Fp8}, chunkElements + 77}}) {
            Weight weight = weightOf({4, columns});
            packAsLinear(weight, settings, cpuBackend());
            checkLevels(bench.job, weight);
        }
        for (const bool isNested : {false, true}) {
            Weight weight = weightOf({7, 9601});
            packAsBnb4(weight, {"fp4", 32, isNested, DType::U8}, cpuBackend());
            checkLevels(bench.job, weight);
        }
    }

    void aLongRowIsEncodedInPieces() {
        Weight weight = weightOf({1, 5 * chunkElements});
        packAsLinear(weight, {LinearType::LlmInt8}, cpuBackend());
        QCOMPARE(weight.packing->encoder->unit(), chunkElements);
    }
};

REGISTER_TEST(LinearCodecsTest)
#include "test_linear_codecs.moc"
