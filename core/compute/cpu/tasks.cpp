#include "compute/cpu/tasks.h"

#include "compute/cpu/four_bit.h"
#include "compute/cpu/kernels.h"
#include "compute/cpu/linear.h"
#include "compute/ggml_types.h"

namespace ws {
namespace {

constexpr std::array<float, nf4LevelCount> tabulate(float (*level)(int)) {
    std::array<float, nf4LevelCount> table{};
    for (int code = 0; code < nf4LevelCount; ++code) {
        table[static_cast<size_t>(code)] = level(code);
    }
    return table;
}

const GgmlType& ggmlTypeOf(const WsTask& task) {
    return *findGgmlType(static_cast<uint32_t>(task.variant));
}

void widen(const WsTask& task, Range piece, float* out) {
    const DType dtype = dtypeOf(task.type);
    cpu::toFloats(dtype, static_cast<const std::byte*>(task.values) + piece.first * bytesOf(dtype), piece.count, out);
}

bool encodeLinearTask(const WsTask& task) {
    const int64_t groups = scaleCountOf(task);
    if (task.maxima != nullptr) {
        std::copy_n(task.maxima, groups, task.scales);
    } else {
        cpu::groupMaxima(valuesOf(task), task.groupSize, task.scales);
    }
    float largest = 0;
    cpu::groupMaxima({task.scales, WsFloat32, groups}, groups, &largest);
    const LinearScaling scaling = linearScalingOf(task);
    if (!scaling.holds(largest)) {
        return false;
    }
    std::transform(task.scales, task.scales + groups, task.scales,
                   [&](float maximum) { return scaling.scaleFor(maximum); });
    cpu::encodeLinear(linearGroupsOf(task), valuesOf(task), task.codes);
    return true;
}

bool encodeGgmlTask(const WsTask& task) {
    // Values are widened this many at a time, so that they stay in the nearest cache.
    constexpr int64_t pieceElements = 2048;
    const GgmlType& type = ggmlTypeOf(task);
    alignas(64) std::array<float, pieceElements> piece;
    for (int64_t first = 0; first < task.count; first += pieceElements) {
        const int64_t count = std::min(pieceElements, task.count - first);
        widen(task, {first, count}, piece.data());
        if (!type.encoder->encode(piece.data(), count / type.codec.elements,
                                  task.codes + first / type.codec.elements * type.codec.bytes)) {
            return false;
        }
    }
    return true;
}

void countValues(const WsTask& task) {
    auto* counts = reinterpret_cast<uint32_t*>(task.codes);
    std::fill_n(counts, histogramBins, 0);
    for (int64_t index = 0; index < task.count; ++index) {
        ++counts[histogramBinOf(task, index)];
    }
}

} // namespace

const std::array<float, nf4LevelCount>& fourBitLevels(WsKernel kernel) {
    static constexpr auto nf4 = tabulate(nf4Level);
    static constexpr auto fp4 = tabulate(fp4Level);
    return kernel == WsFp4 ? fp4 : nf4;
}

bool cpu::runTask(const WsTask& task) {
    if (task.kernel == WsLinear || task.kernel == WsGgml) {
        return task.kernel == WsLinear ? encodeLinearTask(task) : encodeGgmlTask(task);
    }
    if (task.kernel == WsHistogram) {
        countValues(task);
    } else {
        (task.kernel == WsFp4 ? encodeFp4 : encodeNf4)(fourBitChunkOf(task));
    }
    return true;
}

void cpu::decodeTask(const WsTask& task, Range piece, float* out) {
    if (task.kernel == WsGgml) {
        const BlockCodec& codec = ggmlTypeOf(task).codec;
        codec.decode(task.codes + piece.first / codec.elements * codec.bytes, piece.count / codec.elements, out);
        return;
    }
    const int64_t first = task.skipped + piece.first;
    const float* scales = task.scales + first / task.groupSize;
    if (task.kernel == WsLinear) {
        const LinearType type = linearGroupsOf(task).type;
        decodeLinear({type, piece.count, task.groupSize, first % task.groupSize, scales},
                     task.codes + linearCodeBytes(type, piece.first), out);
    } else {
        decode4Bit({task.codes + first / 2, scales, fourBitLevels(task.kernel).data(), piece.count, task.groupSize},
                   out);
    }
}

void cpu::measureTask(const WsTask& task) {
    alignas(64) std::array<float, errorPieceElements> before;
    alignas(64) std::array<float, errorPieceElements> after;
    for (int64_t index = 0; index < errorPieceCount(task); ++index) {
        const Range piece{index * errorPieceElements,
                          std::min(errorPieceElements, task.count - index * errorPieceElements)};
        widen(task, piece, before.data());
        decodeTask(task, piece, after.data());
        task.errorSums[index] = errorSumsBetween(before.data(), after.data(), piece.count);
    }
}

} // namespace ws
