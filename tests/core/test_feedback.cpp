#include "support/fixtures.h"
#include "support/simd.h"

#include "edit/quantize/feedback.h"
#include "inference/placement.h"
#include "model/packed/bnb4.h"
#include "model/packed/ggml_write.h"
#include "model/packed/linear_write.h"
#include "model/packed/replay.h"

#include <cmath>

using namespace ws;
using namespace ws::test;

/// Inputs of uneven energy that correlate by 0.9 to the power of their distance, in an order that scatters neighbours
/// over the groups.
struct CorrelatedInputs {
    explicit CorrelatedInputs(int64_t count) : columns(count) {
        for (int64_t row = 0; row < columns; ++row) {
            for (int64_t column = 0; column < columns; ++column) {
                const auto distance = static_cast<double>(std::abs(placeOf(row) - placeOf(column)));
                products.push_back(static_cast<float>(sizeOf(row) * sizeOf(column) * std::pow(0.9, distance)));
            }
        }
    }

    int64_t placeOf(int64_t column) const { return column * 37 % columns; }
    static double sizeOf(int64_t column) { return column % 29 == 0 ? 3 : 1; }

    /// tr(E H Eᵀ), by the recursion that such a correlation allows.
    double errorOf(const std::vector<float>& target, const std::vector<float>& values) const {
        double total = 0;
        std::vector<double> errors(static_cast<size_t>(columns));
        for (size_t first = 0; first < target.size(); first += errors.size()) {
            for (int64_t column = 0; column < columns; ++column) {
                const size_t index = first + static_cast<size_t>(column);
                errors[static_cast<size_t>(placeOf(column))] = sizeOf(column) * (target[index] - values[index]);
            }
            double earlier = 0;
            for (const double error : errors) {
                total += error * (error + 2 * earlier);
                earlier = 0.9 * (earlier + error);
            }
        }
        return total;
    }

    int64_t columns;
    std::vector<float> products;
};

namespace {

using PackWeight = std::function<void(Weight&)>;

struct FeedbackCase {
    std::string name;
    int64_t columns;
    bool keepsZeros;
    PackWeight pack;
};

std::vector<FeedbackCase> feedbackCases() {
    std::vector<FeedbackCase> cases;
    for (const GgmlType& type : ggmlTypes()) {
        if (type.encoder != nullptr) {
            cases.push_back({std::string(type.name), 256, isOneOf(type.name, {"q8_0", "q4_0", "q5_0", "q3_k", "q6_k"}),
                             [&type](Weight& weight) { packAsGgml(weight, type, cpuBackend()); }});
        }
    }
    const auto linear = [&](const char* name, int64_t columns, LinearSettings settings) {
        cases.push_back({name, columns, true, [=](Weight& weight) { packAsLinear(weight, settings, cpuBackend()); }});
    };
    linear("w4a16", 256, {LinearType::Int4, 128, DType::BF16});
    linear("w4a16 in groups of 32", 96, {LinearType::Int4, 32, DType::F16});
    linear("w4a16 by rows", 200, {LinearType::Int4, 0, DType::F32});
    linear("w8a16", 256, {LinearType::Int8, 64, DType::F32});
    linear("fp8", 99, {LinearType::Fp8, 0, DType::BF16});
    linear("int8", 99, {LinearType::LlmInt8});
    const auto fourBit = [&](const char* name, int64_t columns, const Bnb4Settings& settings) {
        cases.push_back({name, columns, true, [=](Weight& weight) { packAsBnb4(weight, settings, cpuBackend()); }});
    };
    fourBit("nf4", 256, {"nf4", 64, false, DType::U8});
    fourBit("fp4", 256, {"fp4", 64, false, DType::U8});
    fourBit("nf4 with nested scales", 256, {"nf4", 32, true, DType::U8});
    fourBit("nf4 across rows", 99, {"nf4", 64, false, DType::U8});
    fourBit("fp4 nested across rows", 99, {"fp4", 256, true, DType::U8});
    return cases;
}

void addFeedbackCases() {
    QTest::addColumn<int>("index");
    for (int index = 0; const FeedbackCase& each : feedbackCases()) {
        QTest::newRow(each.name.c_str()) << index++;
    }
}

Weight packedBy(const PackWeight& pack, const Shape& shape, const std::vector<float>& values) {
    const TensorPtr tensor = tensorOf(shape, values);
    Weight weight{"w", "w", Role::Other, tensor, tensor};
    pack(weight);
    return weight;
}

std::vector<float> weightLikeValues(int64_t count) {
    std::vector<float> values = normalValues(count, 7);
    std::ranges::transform(values, values.begin(), [](float value) { return value / 50; });
    return values;
}

std::vector<TensorPtr> tensorsOfParts(const PartBytes& parts) {
    std::vector<TensorPtr> tensors;
    for (const std::string& part : parts) {
        tensors.push_back(memoryTensor(DType::U8, {std::ssize(part)}, part));
    }
    return tensors;
}

/// What the encoder writes when it is given one unit at a time. No byte may come twice.
PartBytes writtenUnitByUnit(Job& job, const Encoder& encoder) {
    PartBytes parts(encoder.parts().size());
    const auto sink = [&](size_t part, int64_t offset, const void* data, int64_t bytes) {
        QCOMPARE(offset, std::ssize(parts[part]));
        parts[part].append(static_cast<const char*>(data), static_cast<size_t>(bytes));
    };
    const Encoder::Encode encode = encoder.prepare(job);
    const std::string input = readAll(job, *encoder.input());
    for (int64_t first = 0; first < encoder.input()->elements(); first += encoder.unit()) {
        encode(encoder.unitsAround({first, 1}), reinterpret_cast<const std::byte*>(input.data()) + 4 * first, sink,
               [](const Encoder::Encoded& encoded) { QVERIFY(encoded.levels(0).size() > 2); });
    }
    return parts;
}

struct SolvedMatrix {
    PartBytes parts;
    std::vector<float> values;
};

SolvedMatrix solved(int threads, const CorrelatedInputs& inputs, const Weight& weight,
                    const std::vector<float>& target) {
    Bench bench(threads);
    SolvedMatrix result;
    runInSession(bench.job, {}, 0, [&](Session& /*session*/) {
        const FeedbackResult found = FeedbackSolver(Array::of(inputs.products).reshape({inputs.columns, -1}))
                                         .round(bench.job, *weight.packing->encoder, target);
        result = {found.parts, found.values.floats()};
    });
    return result;
}

} // namespace

class FeedbackTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void lowersTheErrorAndItsBytesReplay_data() { addFeedbackCases(); }
    void lowersTheErrorAndItsBytesReplay() {
        QFETCH(int, index);
        const FeedbackCase each = feedbackCases().at(static_cast<size_t>(index));
        const CorrelatedInputs inputs(each.columns);
        constexpr int64_t rows = 71;
        const std::vector<float> target = weightLikeValues(rows * each.columns);
        Weight weight = packedBy(each.pack, {rows, each.columns}, target);
        Bench bench;
        const double nearest = inputs.errorOf(target, floatsOf(bench.job, *weight.values));
        const SolvedMatrix result = solved(1, inputs, weight, target);
        const double share = inputs.errorOf(target, result.values) / nearest;
        QVERIFY2(share < 0.5, qPrintable(QString::number(share)));
        QVERIFY(solved(3, inputs, weight, target).parts == result.parts);

        replayParts(weight, tensorsOfParts(result.parts));
        QVERIFY(floatsOf(bench.job, *weight.values) == result.values);
        QVERIFY(writtenUnitByUnit(bench.job, *weight.packing->encoder) == result.parts);
    }

    /// So stored bytes mean what they do in an ordinary export, which the runtimes judge elsewhere.
    void replayingAnEncodersOwnBytesChangesNothing_data() { addFeedbackCases(); }
    void replayingAnEncodersOwnBytesChangesNothing() {
        QFETCH(int, index);
        const FeedbackCase each = feedbackCases().at(static_cast<size_t>(index));
        Weight weight = packedBy(each.pack, {41, each.columns}, weightLikeValues(41 * each.columns));
        Bench bench;
        const std::vector<float> expected = floatsOf(bench.job, *weight.values);
        const Key key = weight.values->key();
        replayParts(weight, tensorsOfParts(writtenUnitByUnit(bench.job, *weight.packing->encoder)));
        QVERIFY(floatsOf(bench.job, *weight.values) == expected && weight.values->key() != key);
    }

    void keepsZerosAndRefusesWhatIsNotFinite_data() { addFeedbackCases(); }
    void keepsZerosAndRefusesWhatIsNotFinite() {
        QFETCH(int, index);
        const FeedbackCase each = feedbackCases().at(static_cast<size_t>(index));
        const CorrelatedInputs inputs(each.columns);
        std::vector<float> target = weightLikeValues(5 * each.columns);
        for (int64_t element = 0; float& value : target) {
            value *= element < each.columns || element % 3 == 0 ? 0 : element < 2 * each.columns ? 1e-30F : 1;
            ++element;
        }
        const Weight weight = packedBy(each.pack, {5, each.columns}, target);
        const SolvedMatrix result = solved(1, inputs, weight, target);
        for (size_t element = 0; element < target.size(); ++element) {
            const bool mustBeZero = target[element] == 0 && (each.keepsZeros || std::cmp_less(element, each.columns));
            QVERIFY(mustBeZero ? result.values[element] == 0 : std::abs(result.values[element]) < 1);
        }
        target.back() = std::nanf("");
        VERIFY_FAILS(solved(1, inputs, weight, target), "'w' holds NaN or infinity");
    }

    void theExpertsOfAStackJoinUp() {
        const auto pack = [](Weight& weight) { packAsGgml(weight, *findGgmlType("q4_k"), cpuBackend()); };
        const CorrelatedInputs inputs(256);
        const std::vector<float> target = weightLikeValues(int64_t{6} * 256);
        const Weight weight = packedBy(pack, {2, 3, 256}, target);
        const auto middle = target.begin() + std::ssize(target) / 2;
        QVERIFY(solved(1, inputs, weight, {target.begin(), middle}).parts[0] +
                    solved(1, inputs, weight, {middle, target.end()}).parts[0] ==
                solved(1, inputs, weight, target).parts[0]);
    }

    void worksOnEveryTarget() {
        const CorrelatedInputs inputs(256);
        const std::vector<float> target = weightLikeValues(int64_t{9} * 256);
        for (const char* name : {"q4_k", "iq4_nl", "iq2_xxs"}) {
            const Weight weight =
                packedBy([&](Weight& own) { packAsGgml(own, *findGgmlType(name), cpuBackend()); }, {9, 256}, target);
            const double usual = inputs.errorOf(target, solved(1, inputs, weight, target).values);
            forEachSimdTarget([&] {
                QVERIFY(std::abs(inputs.errorOf(target, solved(1, inputs, weight, target).values) / usual - 1) < 0.1);
            });
        }
    }

    void refusesInputsThatAreZeroOrNotFinite() {
        const std::vector<float> target = weightLikeValues(32);
        const Weight weight =
            packedBy([](Weight& own) { packAsGgml(own, *findGgmlType("q4_0"), cpuBackend()); }, {1, 32}, target);
        for (const float product : {0.0F, std::nanf("")}) {
            CorrelatedInputs inputs(32);
            std::ranges::fill(inputs.products, product);
            VERIFY_FAILS(solved(1, inputs, weight, target), "all zero or not finite");
        }
    }

    void rowsLongerThanAChunkReplay() {
        const int64_t columns = chunkElements + 1000;
        Weight weight = packedBy([](Weight& own) { packAsLinear(own, {LinearType::Fp8}, cpuBackend()); }, {2, columns},
                                 weightLikeValues(2 * columns));
        Bench bench;
        const std::vector<float> expected = floatsOf(bench.job, *weight.values);
        const PartBytes parts = writtenUnitByUnit(bench.job, *weight.packing->encoder);
        replayParts(weight, tensorsOfParts(parts));
        QVERIFY(floatsOf(bench.job, *weight.values) == expected);
        QVERIFY(writtenUnitByUnit(bench.job, *weight.packing->encoder) == parts);
    }
};

REGISTER_TEST(FeedbackTest)
#include "test_feedback.moc"
