#include "support/fixtures.h"
#include "support/simd.h"

#include "model/packed/encoder.h"
#include "model/packed/ggml_write.h"
#include "tensor/cast.h"
#include "tensor/float_bits.h"

#include <cmath>
#include <random>

using namespace ws;
using namespace ws::test;

namespace {

constexpr uint8_t ggmlGuardByte = 0xCD;
constexpr float infinity = std::numeric_limits<float>::infinity();

const GgmlType& typeOfRow() {
    return *findGgmlType(QTest::currentDataTag());
}

void addTypes() {
    QTest::addColumn<bool>("holdsZero");
    for (const char* name : {"q8_0", "q4_0", "q5_0", "q3_k", "q6_k"}) {
        QTest::newRow(name) << true;
    }
    for (const char* name : {"q4_1", "q5_1", "q2_k", "q4_k", "q5_k", "iq4_nl", "iq4_xs"}) {
        QTest::newRow(name) << false;
    }
}

/// Turns a standard normal value into one of a kind that encoders get wrong. `shared` is the same throughout a run.
float awkward(unsigned kind, float value, float shared, unsigned chance) {
    switch (kind % 12) {
    case 0:
        return std::copysign(0.0F, value);
    case 1:
        return shared;
    case 2:
        return value * 1e-39F;
    case 3:
        return value * std::ldexp(1.0F, -static_cast<int>(std::abs(shared) * 60));
    case 4:
        return chance % 16 == 0 ? value * 5000 : value / 100;
    case 5:
        return chance % 8 == 0 ? value : 0;
    case 6:
        return std::round(value * 2) / 2; // Ties, in rounding and between peaks of either sign.
    case 7:
        return value > 0 ? value : std::copysign(0.0F, value + 0.5F);
    case 8:
        return shared + value * 1e-6F;
    case 9:
        return bfloat16ToFloat(floatToBfloat16(value));
    case 10:
        return std::copysign(shared, value);
    default:
        return value;
    }
}

/// Runs of each awkward kind, from one group to one block long.
std::vector<float> awkwardValues(int64_t count, unsigned seed) {
    std::vector<float> values = normalValues(count, seed);
    std::mt19937 random(seed);
    for (size_t first = 0, run = 0; first < values.size(); first += run) {
        run = size_t{16} << (first % 256 == 0 ? random() % 5 : 0);
        run = first % 32 == 0 && random() % 2 == 0 ? std::max<size_t>(run, 32) : run;
        const auto kind = static_cast<unsigned>(random());
        const float shared = 20 * values[first];
        for (size_t index = first; index < std::min(first + run, values.size()); ++index) {
            values[index] = awkward(kind, 20 * values[index], shared, static_cast<unsigned>(random()));
        }
    }
    return values;
}

/// With guard bytes on both sides, the first of which also misaligns it. Empty if the encoder refuses.
std::vector<uint8_t> encoded(const GgmlType& type, GgmlEncoder::Encode encode, std::span<const float> values) {
    const int64_t blocks = std::ssize(values) / type.codec.elements;
    std::vector<uint8_t> bytes(static_cast<size_t>(1 + blocks * type.codec.bytes + 64), ggmlGuardByte);
    return encode(values.data(), blocks, bytes.data() + 1) ? bytes : std::vector<uint8_t>();
}

/// With a guard value on both sides.
std::vector<float> decoded(const GgmlType& type, BlockDecoder decode, const uint8_t* bytes, int64_t blocks) {
    std::vector<float> values(static_cast<size_t>(blocks * type.codec.elements + 2), -77);
    decode(bytes, blocks, values.data() + 1);
    return values;
}

bool isSame(float first, float second) {
    return bitsOfFloat(first) == bitsOfFloat(second) || (std::isnan(first) && std::isnan(second));
}

Weight packed(const TensorPtr& values, const GgmlType& type) {
    Weight weight{"w", "w", Role::Other, values, values};
    packAsGgml(weight, type, cpuBackend());
    return weight;
}

template <typename Element>
TensorPtr tensorOfBits(DType dtype, const std::vector<Element>& bits) {
    return memoryTensor(dtype, {std::ssize(bits)},
                        {reinterpret_cast<const char*>(bits.data()), bits.size() * sizeof(Element)});
}

/// Casts `bits` on every target, and compares with `convert`, a scalar function on bits.
template <typename From, typename Convert>
void compareCast(DType from, DType to, const std::vector<From>& bits, const Convert& convert) {
    Bench bench;
    std::vector<decltype(convert(From()))> converted(bits.size());
    std::ranges::transform(bits, converted.begin(), convert);
    const std::string expected = readAll(bench.job, *tensorOfBits(to, converted));
    forEachSimdTarget([&] { QVERIFY(readAll(bench.job, *castTensor(tensorOfBits(from, bits), to)) == expected); });
}

} // namespace

class GgmlTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void findsTypesByName() {
        QCOMPARE(findGgmlType("q4_k"), findGgmlType(12U));
        QVERIFY(findGgmlType("") == nullptr && findGgmlType("q4_k_m") == nullptr);
        QVERIFY(findGgmlType("tq2_0")->encoder == nullptr);
    }

    void encodersEqualTheReference_data() { addTypes(); }
    void encodersEqualTheReference() {
        const GgmlType& type = typeOfRow();
        // Every tail of a batch, and then enough blocks to meet rare ties.
        for (int64_t blocks = 0; blocks <= 66; ++blocks) {
            const int64_t count = blocks < 66 ? blocks * type.codec.elements : 1 << 17;
            std::vector<float> memory = awkwardValues(count, static_cast<unsigned>(blocks));
            memory.insert(memory.begin(), infinity);
            memory.push_back(infinity);
            const std::span<const float> values(memory.data() + 1, static_cast<size_t>(count));
            const std::vector<uint8_t> expected = encoded(type, type.encoder->encodeReference, values);
            QVERIFY(!expected.empty() && expected.front() == ggmlGuardByte &&
                    expected[expected.size() - 64] == ggmlGuardByte);
            forEachSimdTarget([&] { QVERIFY(encoded(type, type.encoder->encode, values) == expected); });
        }
    }

    void searchesByImportanceAgreeOnEveryTarget_data() {
        QTest::addColumn<int>("unused");
        for (const GgmlType& type : ggmlTypes()) {
            if (type.encoder != nullptr) {
                QTest::newRow(std::string(type.name).c_str()) << 0;
            }
        }
    }
    void searchesByImportanceAgreeOnEveryTarget() {
        const GgmlType& type = typeOfRow();
        constexpr int64_t blocks = 67;
        std::vector<float> values = awkwardValues(blocks * type.codec.elements, 2);
        std::vector<float> importance = awkwardValues(std::ssize(values), 3);
        std::ranges::transform(importance, importance.begin(), [](float value) { return value * value; });
        const auto search = [&](int64_t first) {
            std::vector<uint8_t> bytes(static_cast<size_t>((blocks - first) * type.codec.bytes + 1), ggmlGuardByte);
            const int64_t skipped = first * type.codec.elements;
            return encodeByImportance(type, values.data() + skipped, importance.data() + skipped, blocks - first,
                                      bytes.data())
                       ? bytes
                       : std::vector<uint8_t>();
        };
        const std::vector<uint8_t> expected = search(0);
        QVERIFY(!expected.empty() && expected.back() == ggmlGuardByte);
        QVERIFY(std::ranges::all_of(decoded(type, type.codec.decode, expected.data(), blocks),
                                    [](float value) { return std::isfinite(value); }));
        forEachSimdTarget([&] { QVERIFY(search(0) == expected); });
        // A block does not depend on those beside it.
        QVERIFY(std::ranges::equal(search(5), std::span(expected).subspan(static_cast<size_t>(5 * type.codec.bytes))));
        for (const float outlier : {infinity, std::nanf(""), 2e9F}) {
            values.back() = outlier;
            QVERIFY(search(blocks - 1).empty());
        }
    }

    void decodersEqualTheReference_data() { addTypes(); }
    void decodersEqualTheReference() {
        const GgmlType& type = typeOfRow();
        std::mt19937 random(1);
        for (const int64_t blocks : {0, 1, 2, 3, 500}) {
            std::vector<uint8_t> bytes(static_cast<size_t>(1 + blocks * type.codec.bytes));
            std::ranges::generate(bytes, [&] { return static_cast<uint8_t>(random()); });
            const std::vector<float> expected = decoded(type, type.encoder->decodeReference, bytes.data() + 1, blocks);
            forEachSimdTarget([&] {
                QVERIFY(
                    std::ranges::equal(decoded(type, type.codec.decode, bytes.data() + 1, blocks), expected, isSame));
            });
        }
    }

    void encodersRefuseWhatTheReferenceDoes_data() { addTypes(); }
    void encodersRefuseWhatTheReferenceDoes() {
        const GgmlType& type = typeOfRow();
        std::vector<float> outliers{infinity, -infinity, std::nanf(""), -std::nanf(""), 3e38F};
        for (int power = 14; power < 32; ++power) {
            outliers.insert(outliers.end(), {std::ldexp(1.0F, power), -std::ldexp(1.4F, power)});
        }
        size_t position = 0;
        for (const float outlier : outliers) {
            std::vector<float> values = normalValues(1280, 1);
            position = (position + 307) % values.size();
            values[position] = outlier;
            const std::vector<uint8_t> expected = encoded(type, type.encoder->encodeReference, values);
            forEachSimdTarget([&] { QVERIFY(encoded(type, type.encoder->encode, values) == expected); });
            QVERIFY(!expected.empty() || !(std::abs(outlier) < 65000));
            if (!expected.empty()) {
                const auto back = decoded(type, type.codec.decode, expected.data() + 1, 1280 / type.codec.elements);
                QVERIFY(std::abs(back[position + 1] / outlier - 1) < 0.05);
            }
        }
    }

    void zerosStayZeros_data() { addTypes(); }
    void zerosStayZeros() {
        QFETCH(bool, holdsZero);
        Bench bench;
        std::vector<float> values = awkwardValues(1 << 15, 3);
        std::fill_n(values.begin(), 256, 0);
        const auto back = floatsOf(bench.job, *packed(tensorOf({128, 256}, values), typeOfRow()).values);
        for (size_t index = 0; index < (holdsZero ? values.size() : 256); ++index) {
            QVERIFY(values[index] != 0 || back[index] == 0);
        }
    }

    void packingWritesTheBlocksAndShowsTheirLevels_data() { addTypes(); }
    void packingWritesTheBlocksAndShowsTheirLevels() {
        const GgmlType& type = typeOfRow();
        Bench bench;
        for (const DType dtype : {DType::BF16, DType::F16, DType::F32, DType::F64}) {
            const TensorPtr source = normalTensor({7, 768}, 5, dtype);
            const std::vector<uint8_t> expected =
                encoded(type, type.encoder->encodeReference, floatsOf(bench.job, *source));
            const Weight weight = packed(source, type);
            const Encoder& encoder = *weight.packing->encoder;
            QCOMPARE(encoder.parts().at(0).shape, (Shape{7, 768 / type.codec.elements * type.codec.bytes}));
            const std::vector<float> back = floatsOf(bench.job, *weight.values);
            const std::string input = readAll(bench.job, *encoder.input());
            std::vector<uint8_t> written(expected.size(), ggmlGuardByte);
            const auto sink = [&](size_t /*part*/, int64_t offset, const void* data, int64_t bytes) {
                std::memcpy(written.data() + 1 + offset, data, static_cast<size_t>(bytes));
            };
            for (const Range chunk : {Range{256, 5120}, Range{0, 256}}) {
                const auto inspect = [&](const Encoder::Encoded& result) {
                    for (int64_t element = 0; element < chunk.count; element += 13) {
                        QVERIFY(std::ranges::count(result.levels(element),
                                                   back[static_cast<size_t>(chunk.first + element)]) > 0);
                    }
                };
                const auto* values = reinterpret_cast<const std::byte*>(input.data());
                encoder.prepare(bench.job)(chunk, values + chunk.first * bytesOf(encoder.input()->dtype()), sink,
                                           inspect);
            }
            QVERIFY(written == expected);
        }
    }

    void packingNamesWhatItCannotHold() {
        Bench bench;
        const auto pack = [&](float outlier) {
            std::vector<float> values = normalValues(4096, 1);
            values[3000] = outlier;
            readAll(bench.job, *packed(tensorOf({16, 256}, values), *findGgmlType("q4_0")).values);
        };
        VERIFY_FAILS(pack(std::nanf("")), "'w' holds NaN or infinity, which q4_0 cannot");
        VERIFY_FAILS(pack(-1e6F), "'w' holds -1e+06, which is too large for the 16-bit scales of q4_0");
        VERIFY_FAILS(packed(normalTensor({8, 32}, 1), *findGgmlType("q4_k")), "rows of whole blocks");
    }

    void castsEqualTheScalarOnes() {
        std::vector<uint16_t> halves;
        std::vector<uint32_t> floats;
        // The three past the last pattern make a tail.
        for (uint32_t high = 0; high < 0x10003; ++high) {
            halves.push_back(static_cast<uint16_t>(high));
            for (const uint32_t low :
                 {0U, 1U, 0xFFFU, 0x1000U, 0x1001U, 0x3000U, 0x7FFFU, 0x8000U, 0x8001U, 0xEFFFU, 0xF000U}) {
                floats.push_back(high << 16 | low);
            }
        }
        compareCast(DType::F32, DType::F16, floats, [](uint32_t bits) { return floatToFloat16(floatFromBits(bits)); });
        compareCast(DType::F32, DType::BF16, floats,
                    [](uint32_t bits) { return floatToBfloat16(floatFromBits(bits)); });
        compareCast(DType::F16, DType::F32, halves, [](uint16_t bits) { return bitsOfFloat(float16ToFloat(bits)); });
        compareCast(DType::BF16, DType::F32, halves, [](uint16_t bits) { return bitsOfFloat(bfloat16ToFloat(bits)); });
        compareCast(DType::F16, DType::BF16, halves,
                    [](uint16_t bits) { return floatToBfloat16(float16ToFloat(bits)); });
        compareCast(DType::BF16, DType::F16, halves,
                    [](uint16_t bits) { return floatToFloat16(bfloat16ToFloat(bits)); });
    }
};

REGISTER_TEST(GgmlTest)
#include "test_ggml.moc"
