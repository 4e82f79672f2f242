#include "compute/probe.h"

#include "compute/cpu/tasks.h"
#include "compute/reference.h"

namespace ws {
namespace {

constexpr std::array valueTypes{WsFloat32, WsFloat16, WsBfloat16};
constexpr int64_t stretch = 256;
/// More blocks of any type than a GPU has threads in a group, and a short one of odd length.
constexpr int64_t probeLength = 70 * stretch + 37;

/// Each of the first ranges holds one kind of edge case, and the others hold ordinary values of many magnitudes.
std::vector<float> awkwardValues(int64_t count) {
    std::vector<float> values = ordinaryValues(count);
    const auto nearBound = [](float (*boundOf)(int), int index) {
        const float bound = boundOf(index / 4 % (nf4LevelCount - 1));
        return std::array{1.0F, std::nextafter(bound, -1.0F), bound, std::nextafter(bound, 1.0F)}[index % 4U];
    };
    for (int64_t position = 0; position < count; ++position) {
        const auto index = static_cast<int>(position % stretch);
        float& value = values[static_cast<size_t>(position)];
        const std::array kinds{
            index % 3 == 0 ? -0.0F : 0.0F,
            floatFromBits(static_cast<uint32_t>(index) * 0x7003U), // Subnormal, which a GPU can be told to flush.
            nearBound(nf4UpperBound, index),
            nearBound(fp4UpperBound, index),
            static_cast<float>(index) - 127.5F, // Ties.
            0.25F,
            std::abs(value) + 1,
            index % 2 == 0 ? 0 : value,
            index == 77 ? -300 : value,
            value * 1e-5F,
        };
        const auto kind = static_cast<size_t>(position / stretch);
        value = kind < kinds.size() ? kinds[kind] : value * static_cast<float>(1 + kind % 23);
    }
    return values;
}

std::string differenceOn(const Backend& backend, const Backend& judge, const WsTask& task) {
    Trial expected(task);
    Trial found(task);
    expected.runOn(judge);
    found.runOn(backend);
    const std::string_view output = expected.differenceFrom(found);
    return output.empty() ? ""
                          : fmt::format("the {} of {} from {} {} values", output, codecOf(task).name, task.count,
                                        elementType(dtypeOf(task.type)).name);
}

std::vector<int64_t> groupSizesOf(const Codec& codec) {
    if (codec.kernel == WsLinear) {
        return codec.unit == 1 ? std::vector<int64_t>{1, 33, 5003} : std::vector<int64_t>{8, 40, 5000};
    }
    return codec.groupSize > 0 ? std::vector<int64_t>{32, 512, 4096} : std::vector<int64_t>();
}

/// `compare(task)` for each variation of settings and length.
template <typename Compare>
void varySettings(const Codec& codec, const TrialValues& values, const Compare& compare) {
    for (const int64_t count : {codec.unit, 31 * codec.unit, errorPieceElements, errorPieceElements + codec.unit}) {
        compare(values.taskFor(codec, count));
    }
    WsTask task = values.taskFor(codec, probeLength);
    for (const int64_t groupSize : groupSizesOf(codec)) {
        task.groupSize = groupSize;
        compare(task);
    }
    if (codec.kernel == WsLinear) {
        for (const WsValueType scaleType : valueTypes) {
            task.scaleType = scaleType;
            compare(task);
        }
        // The end of one long row and the start of the next.
        const std::array maxima{310.0F, 4.5F};
        task.maxima = maxima.data();
        task.groupSize = 2 * chunkElements;
        task.skipped = task.groupSize - 20 * stretch;
        compare(task);
    }
}

} // namespace

std::string probeDifference(const Backend& backend) {
    std::vector<float> floats = awkwardValues(probeLength);
    std::vector<TrialValues> sets;
    sets.reserve(valueTypes.size() + 1);
    for (const WsValueType type : valueTypes) {
        sets.emplace_back(floats, type);
    }
    floats[probeLength / 2] = NAN;
    sets.emplace_back(floats, WsBfloat16);
    for (const TrialValues& values : sets) {
        for (const Codec& codec : codecs()) {
            if (std::string found = differenceOn(backend, *cpuBackend(), values.taskFor(codec, probeLength));
                !found.empty()) {
                return found;
            }
        }
    }
    return "";
}

Agreement compareFully(const Job& job, const Backend& backend, const Codec& codec) {
    Agreement comparison;
    const BackendPtr reference = referenceBackend();
    const auto compare = [&](const WsTask& task) {
        job.throwIfCancelled();
        ++comparison.cases;
        if (std::string found = differenceOn(backend, *reference, task); !found.empty()) {
            comparison.differences.push_back(std::move(found));
        }
    };
    const std::vector<float> awkward = awkwardValues(chunkElements);
    for (const WsValueType type : valueTypes) {
        const TrialValues values(awkward, type);
        compare(values.taskFor(codec, chunkElements));
        varySettings(codec, values, compare);
        std::vector<float> altered(awkward.begin(), awkward.begin() + errorPieceElements);
        for (const float factor : {0x1p-120F, 0x1p-40F, 0x1p-12F, 0x1p7F, 0x1p16F, 0x1p100F}) {
            std::transform(awkward.begin(), awkward.begin() + errorPieceElements, altered.begin(),
                           [&](float value) { return value * factor; });
            compare(TrialValues(altered, type).taskFor(codec, errorPieceElements));
        }
        for (const float bad : {NAN, -INFINITY}) {
            std::copy_n(awkward.begin(), altered.size(), altered.begin());
            altered.back() = bad;
            compare(TrialValues(altered, type).taskFor(codec, errorPieceElements));
        }
    }
    return comparison;
}

} // namespace ws
