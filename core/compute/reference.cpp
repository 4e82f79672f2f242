#include "compute/reference.h"

#include "compute/backend.h"
#include "compute/cpu/tasks.h"
#include "compute/ggml_types.h"

namespace ws {
namespace {

// Each of these leaves in `decoded` what the codes stand for.

bool encodeFourBit(const WsTask& task, float* decoded) {
    const Nf4Chunk chunk = fourBitChunkOf(task);
    (task.kernel == WsFp4 ? encodeFp4Reference : encodeNf4Reference<>)(chunk, 0);
    decode4BitReference({task.codes, task.scales, fourBitLevels(task.kernel).data(), task.count, task.groupSize},
                        decoded);
    return true;
}

bool encodeLinear(const WsTask& task, float* decoded) {
    for (int64_t group = 0; group < scaleCountOf(task); ++group) {
        const int64_t first = group * task.groupSize;
        const float maximum = task.maxima != nullptr ? task.maxima[group]
                                                     : largestMagnitude(valuesOf(task), first,
                                                                        std::min(task.count, first + task.groupSize));
        if (!linearScalingOf(task).holds(maximum)) {
            return false;
        }
        task.scales[group] = linearScalingOf(task).scaleFor(maximum);
    }
    for (int64_t byte = 0; byte < codeBytesOf(task); ++byte) {
        task.codes[byte] = linearByte(linearGroupsOf(task), valuesOf(task), byte);
    }
    for (int64_t index = 0; index < task.count; ++index) {
        decoded[index] = linearElement(linearGroupsOf(task), task.codes, index);
    }
    return true;
}

bool encodeGgml(const WsTask& task, float* decoded) {
    const GgmlType& type = *findGgmlType(static_cast<uint32_t>(task.variant));
    for (int64_t index = 0; index < task.count; ++index) {
        decoded[index] = valueAt(valuesOf(task), index);
    }
    const bool fits = type.encoder->encodeReference(decoded, task.count / type.codec.elements, task.codes);
    type.encoder->decodeReference(task.codes, task.count / type.codec.elements, decoded);
    return fits;
}

void measure(const WsTask& task, const float* decoded) {
    for (int64_t first = 0; first < task.count; first += errorPieceElements) {
        std::array<WsErrorSums, errorLanes> lanes{};
        for (int64_t index = first; index < std::min(task.count, first + errorPieceElements); ++index) {
            addError(lanes[static_cast<size_t>(index % errorLanes)], valueAt(valuesOf(task), index), decoded[index]);
        }
        task.errorSums[first / errorPieceElements] = foldErrorSums(lanes.data());
    }
}

class ReferenceBackend final : public Backend {
public:
    std::string device() const override { return "reference"; }

    TaskResult run(const WsTask& task) const override {
        if (task.kernel == WsHistogram) {
            return {cpu::runTask(task), true}; // A plain loop already.
        }
        std::vector<float> decoded(static_cast<size_t>(task.count));
        const auto encode = task.kernel == WsLinear ? encodeLinear : task.kernel == WsGgml ? encodeGgml : encodeFourBit;
        const bool fits = encode(task, decoded.data());
        if (task.errorSums != nullptr) {
            measure(task, decoded.data());
        }
        return {fits, true};
    }
};

} // namespace

BackendPtr referenceBackend() {
    return std::make_shared<ReferenceBackend>();
}

} // namespace ws
