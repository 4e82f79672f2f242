#include "model/loading_quirks.h"

#include "base/text.h"

#include <algorithm>

namespace ws {
namespace {

using Globs = decltype(LoadingQuirks::renamed);

constexpr Globs ofVit{"*encoder.layer.*"};
constexpr Globs ofDinov2{"*.attention.attention.*", "*.attention.output.dense"};

// tests/reference/test_loading_quirks.py checks each row against transformers.
constexpr std::array quirksTable{
    LoadingQuirks{"vit", ofVit},
    LoadingQuirks{"vit_mae", ofVit},
    LoadingQuirks{"vit_msn", ofVit},
    LoadingQuirks{"vivit", ofVit},
    LoadingQuirks{"deit", ofVit},
    LoadingQuirks{"beit", ofVit},
    LoadingQuirks{"ijepa", ofVit},
    LoadingQuirks{"audio-spectrogram-transformer", ofVit},
    LoadingQuirks{.modelType = "dinov2", .renamed = ofDinov2, .loadsCompressedTensors = false},
    LoadingQuirks{.modelType = "dinov2_with_registers", .renamed = ofDinov2, .loadsCompressedTensors = false},
    LoadingQuirks{"dinov3_vit", {"layer.*"}},
    LoadingQuirks{"swin", {"*.attention.self.*", "*.output.dense", "*.intermediate.dense"}},
    LoadingQuirks{"detr", {"*.out_proj", "*.layers.*[0-9].fc[12]"}},
    LoadingQuirks{"deformable_detr", {"*.out_proj", "*.layers.*[0-9].fc[12]"}},
    LoadingQuirks{"conditional_detr", {"*.out_proj", "*.layers.*[0-9].fc[12]", "*.[cs]a_*_proj"}},
    LoadingQuirks{"t5", {}, "*.wo"},
    LoadingQuirks{"mt5", {}, "*.wo"},
    LoadingQuirks{"umt5", {}, "*.wo"},
    LoadingQuirks{"wavlm", {}, "*.attention.*_proj"},
    LoadingQuirks{.modelType = "qwen2", .forcedSplitting = "qwen2"},
};

} // namespace

bool LoadingQuirks::renames(const std::string& module) const {
    return std::ranges::any_of(
        renamed, [&](std::string_view glob) { return !glob.empty() && matchesGlob(std::string(glob), module); });
}

bool LoadingQuirks::neverQuantizes(const std::string& module) const {
    return !unquantized.empty() && matchesGlob(std::string(unquantized), module);
}

const LoadingQuirks& quirksOf(std::string_view modelType) {
    static constexpr LoadingQuirks none{};
    const auto* found = std::ranges::find(quirksTable, modelType, &LoadingQuirks::modelType);
    return found == quirksTable.end() ? none : *found;
}

} // namespace ws
