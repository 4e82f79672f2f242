#pragma once

// The formats that an export can have. Code asks a target's description what it needs to know.

#include "model/model.h"

#include <span>

namespace ws {

enum class Target : uint8_t {
    Source,      ///< A folder, a PyTorch file or a GGUF if the source is one, and else safetensors
    Folder,      ///< For the library that wrote the source
    Safetensors, ///< One file
    PyTorch,     ///< One zip file, as torch.save writes
    Gguf,        ///< One file, for llama.cpp
};

struct TargetFormat {
    /// Whose names and row order the weights get.
    enum class Layout : uint8_t { Source, Transformers, Gguf };

    Target id;
    std::string_view name;                  ///< In recipes
    std::string_view label;                 ///< For choosing
    std::vector<std::string_view> suffixes; ///< The first is the usual one. None for a folder.
    Layout layout = Layout::Source;
    /// Plain values, nested tensors and shared storage, and so all that training resumes from.
    bool holdsCheckpoints = false;

    bool isFolder() const { return suffixes.empty(); }
    bool hasGgufLayout() const { return layout == Layout::Gguf; }
    std::string_view usualSuffix() const { return isFolder() ? "" : suffixes.front(); }
};

/// All but `Source`, in the order in which they are offered.
std::span<const TargetFormat> targetFormats();
/// `target` is not `Source`.
const TargetFormat& formatOf(Target target);

std::string_view targetName(Target target);
Target parseTarget(std::string_view name);

/// The target's suffix that the name ends in, in any letter case. Empty if there is none.
std::string_view suffixIn(const fs::path& output, const TargetFormat& format);
/// The format that an output's name asks for. Empty if the name is that of a file of some other format.
std::optional<Target> targetNamedBy(const fs::path& output);
/// The same, but such a name is an error.
Target targetOf(const fs::path& output);

/// What `Source` stands for with this model.
Target resolved(Target target, const Model& source);

} // namespace ws
