#pragma once

#include "compute/device_request.h"

#include <array>
#include <optional>
#include <vector>

namespace ws {

/// LibTorch's back ends for scaled dot-product attention.
enum class Attention : uint8_t { Auto, Math, Flash, Efficient, Cudnn };
inline constexpr std::array<std::string_view, 5> attentionNames{"auto", "math", "flash_attention",
                                                                "efficient_attention", "cudnn_attention"};
Attention parseAttention(std::string_view name);

/// What matrices are multiplied in. The states between the blocks, norms and losses are always float32.
enum class RunPrecision : uint8_t { Float32, BFloat16, Int16, Fastest };
inline constexpr std::array<std::string_view, 4> precisionNames{"f32", "bf16", "int16", "fastest"};
RunPrecision parsePrecision(std::string_view name);

constexpr int64_t usualContext = 512;

struct RunSettings {
    DeviceRequest device{};
    Attention attention = Attention::Auto;
    /// How many tokens a window has. Empty for `usualContext`, or the model's own if that is shorter.
    std::optional<int64_t> context{};
    RunPrecision precision = RunPrecision::Float32;
    /// Whether it only warns where the GPU that was asked for by name cannot be used.
    bool fallsBackToCpu = false;
};

/// How a model was run.
struct RunReport {
    std::string device;         ///< "cpu" or "cuda:0"
    std::string attention;      ///< The back end that ran
    double loadSeconds = 0;     ///< Starting LibTorch, and reading, editing and widening the weights
    double tokensPerSecond = 0; ///< Through one model, without the loading
    int64_t peakBytes = 0;      ///< Of the whole process, since it started
    int64_t peakDeviceBytes = 0;
    std::vector<std::string> warnings{};
    const char* counted = "tokens"; ///< Or "pictures", for `tokensPerSecond`
    std::string_view precision = precisionNames.front();
};

} // namespace ws
