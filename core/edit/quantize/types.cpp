#include "edit/quantize/types.h"

#include <fmt/ranges.h>

namespace ws {

std::vector<const Runtime*> runtimes() {
    return {&bitsAndBytesRuntime(), &compressedTensorsRuntime(), &llamaCppRuntime(), &nvfp4Runtime(), &mlxRuntime()};
}

size_t positionOf(const Runtime& runtime) {
    const std::vector<const Runtime*> all = runtimes();
    return static_cast<size_t>(std::ranges::find(all, &runtime) - all.begin());
}

const Runtime& runtimeOf(const QuantizationType& type) {
    for (const Runtime* runtime : runtimes()) {
        if (std::ranges::find(runtime->types, type.name, &QuantizationType::name) != runtime->types.end()) {
            return *runtime;
        }
    }
    throw std::logic_error("A quantization type is in no runtime's table.");
}

const QuantizationType* findQuantizationType(std::string_view name) {
    for (const Runtime* runtime : runtimes()) {
        if (const auto found = std::ranges::find(runtime->types, name, &QuantizationType::name);
            found != runtime->types.end()) {
            return &*found;
        }
    }
    return nullptr;
}

const QuantizationType& requireQuantizationType(std::string_view name) {
    if (const QuantizationType* type = findQuantizationType(name)) {
        return *type;
    }
    std::vector<std::string_view> names;
    for (const Runtime* runtime : runtimes()) {
        std::ranges::transform(runtime->types, std::back_inserter(names), &QuantizationType::name);
    }
    fail<UsageError>("'{}' is not a type that Weightscope quantizes to; use one of {}.", name, fmt::join(names, ", "));
}

bool isUnusableUncalibrated(std::string_view name) {
    const QuantizationType* type = findQuantizationType(name);
    return type != nullptr && type->needsCalibration;
}

} // namespace ws
