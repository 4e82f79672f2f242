#include "compute/trial.h"

#include "compute/cpu/tasks.h"
#include "compute/ggml_types.h"

#include <random>

namespace ws {
namespace {

std::vector<Codec> listCodecs() {
    const auto linear = [](const char* name, LinearType type, int64_t groupSize) {
        return Codec{name, WsLinear, static_cast<int32_t>(type), groupSize, type == LinearType::Int4 ? 2 : 1};
    };
    constexpr int64_t row = 4096;
    std::vector<Codec> all{{"nf4", WsNf4, 0, 64, 1},
                           {"fp4", WsFp4, 0, 64, 1},
                           linear("int8", LinearType::LlmInt8, row),
                           linear("w4a16", LinearType::Int4, 128),
                           linear("w8a16", LinearType::Int8, 128),
                           linear("fp8", LinearType::Fp8, row)};
    for (const GgmlType& type : ggmlTypes()) {
        if (type.encoder != nullptr && type.encoder->encodeReference != nullptr) {
            all.push_back({std::string(type.name), WsGgml, static_cast<int32_t>(type.id), 0, type.codec.elements});
        }
    }
    all.push_back({"histogram", WsHistogram, 0, 0, 1});
    return all;
}

/// NaN has many bit patterns, and a GPU produces a different one than the CPU.
bool isSame(float first, float second) {
    return bitsOfFloat(first) == bitsOfFloat(second) || (std::isnan(first) && std::isnan(second));
}

bool isSameError(const WsErrorSums& first, const WsErrorSums& second) {
    return isSame(first.squares, second.squares) && first.zeros == second.zeros && first.lostZeros == second.lostZeros;
}

} // namespace

std::span<const Codec> codecs() {
    static const std::vector<Codec> all = listCodecs();
    return all;
}

const Codec& codecOf(const WsTask& task) {
    return *std::ranges::find_if(
        codecs(), [&](const Codec& codec) { return codec.kernel == task.kernel && codec.variant == task.variant; });
}

TrialValues::TrialValues(std::span<const float> values, WsValueType type) : type_(type) {
    if (type == WsFloat32) {
        floats_.assign(values.begin(), values.end());
    } else {
        halves_.resize(values.size());
        std::ranges::transform(values, halves_.begin(), type == WsFloat16 ? floatToFloat16 : floatToBfloat16);
    }
}

WsTask TrialValues::taskFor(const Codec& codec, int64_t count) const {
    WsTask task{};
    task.kernel = codec.kernel;
    task.variant = codec.variant;
    task.groupSize = codec.groupSize;
    task.type = task.scaleType = type_;
    task.count = count / codec.unit * codec.unit;
    task.values = type_ == WsFloat32 ? static_cast<const void*>(floats_.data()) : halves_.data();
    return task;
}

std::vector<float> ordinaryValues(int64_t count) {
    std::minstd_rand random; // A failure must be repeatable.
    const auto uniform = [&] { return static_cast<float>(random()) * 0x1p-31F - 0.5F; };
    std::vector<float> values(static_cast<size_t>(count));
    for (float& value : values) {
        for (int term = 0; term < 3; ++term) {
            value += 0.04F * uniform();
        }
    }
    return values;
}

Trial::Trial(const WsTask& task)
    : task_(task), codes_(static_cast<size_t>(partsOf(codeBytesOf(task), sizeof(uint32_t)))),
      scales_(static_cast<size_t>(scaleCountOf(task))), errorSums_(static_cast<size_t>(errorPieceCount(task))) {
    task_.codes = reinterpret_cast<uint8_t*>(codes_.data());
    task_.scales = scales_.data();
    task_.errorSums = errorSums_.data();
}

void Trial::runOn(const Backend& backend) {
    const TaskResult result = backend.run(task_);
    fits_ = result.fits;
    if (result.fits && !result.hasErrorSums) {
        cpu::measureTask(task_);
    }
}

std::string_view Trial::differenceFrom(const WsTask& other, TaskResult result) const {
    if (!fits_ || !result.fits) {
        return fits_ == result.fits ? "" : "refusal";
    }
    if (!std::equal(scales_.begin(), scales_.end(), other.scales, isSame)) {
        return "scales";
    }
    // The encoder refuses such a chunk.
    if (!std::ranges::all_of(scales_, [](float scale) { return std::isfinite(scale); })) {
        return "";
    }
    if (!std::equal(task_.codes, task_.codes + codeBytesOf(task_), other.codes)) {
        return task_.kernel == WsHistogram ? "counts" : "codes";
    }
    return result.hasErrorSums && !std::equal(errorSums_.begin(), errorSums_.end(), other.errorSums, isSameError)
               ? "error"
               : "";
}

} // namespace ws
