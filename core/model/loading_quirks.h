#pragma once

#include <array>
#include <string>
#include <string_view>

namespace ws {

/// What transformers does on loading a model type that an export must allow for. Unlike an
/// `Architecture`, a row claims nothing else about its type.
struct LoadingQuirks {
    std::string_view modelType;
    /// Globs for the linear modules that have another name in transformers than in a file.
    std::array<std::string_view, 3> renamed{};
    /// A glob for the linear modules that it never quantizes, or whose weights it reads without calling them.
    std::string_view unquantized{};
    bool loadsCompressedTensors = true;
    /// The way of splitting text, by llama.cpp's name, that it uses whatever the tokenizer's files say.
    std::string_view forcedSplitting{};

    bool renamesAny() const { return !renamed.front().empty(); }
    bool renames(const std::string& module) const;
    bool neverQuantizes(const std::string& module) const;
};

/// A row without any for a `model_type` that is not in the table.
const LoadingQuirks& quirksOf(std::string_view modelType);

} // namespace ws
