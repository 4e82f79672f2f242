#pragma once

// The table of what a model can be quantized to. Each runtime's file has its rows.

#include "edit/quantize/quantize_step.h"

#include <span>

namespace ws {

struct QuantizationType {
    std::string_view name;                 ///< In recipes and on the command line: "q4_k_m"
    std::string_view label;                ///< "Q4_K_M"
    std::string_view about;                ///< One short sentence, for choosing. Empty for a second name.
    std::span<const int64_t> blockSizes{}; ///< Those that can be chosen
    int64_t usualBlockSize = 0;            ///< 0 where that is a whole row, or there is no choice
    bool needsCalibration = false;

    bool isBnb4() const { return name == "nf4" || name == "fp4"; }
};

struct Runtime {
    std::string_view name;     ///< "bitsandbytes"
    std::string_view loadedBy; ///< "transformers with bitsandbytes"
    bool needsGguf;
    std::span<const QuantizationType> types;
    /// What single tensors can be given. Empty where a model has only one type.
    std::vector<std::string_view> (*tensorTypes)();
    /// The step is valid. For a runtime that needs GGUF, the model has GGUF's names and layout.
    void (*quantize)(Draft& draft, const QuantizeStep& step);
};

const Runtime& bitsAndBytesRuntime();
const Runtime& compressedTensorsRuntime();
const Runtime& llamaCppRuntime();
const Runtime& nvfp4Runtime();
const Runtime& mlxRuntime();

std::vector<const Runtime*> runtimes();
/// In `runtimes()`.
size_t positionOf(const Runtime& runtime);
const Runtime& runtimeOf(const QuantizationType& type);

/// Null for a name that is not in the table.
const QuantizationType* findQuantizationType(std::string_view name);
const QuantizationType& requireQuantizationType(std::string_view name);
/// For the type of a model or of a tensor.
bool isUnusableUncalibrated(std::string_view name);

} // namespace ws
