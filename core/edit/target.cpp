#include "edit/target.h"

#include "base/hub/repository.h"
#include "base/paths.h"
#include "edit/quantize/llama_target.h"

namespace ws {
namespace {

constexpr std::string_view sourceTargetName = "source";

/// A folder's name may have dots too, as in "Qwen2.5-0.5B", "model.v2" and "llama.pruned".
bool isFileSuffix(const std::string& suffix) {
    return std::ranges::any_of(std::array{".[a-z][a-z]",
                                          ".[a-z][a-z][a-z]",
                                          ".[a-z][a-z][a-z][a-z]",
                                          ".saf*",
                                          ".*tensor*",
                                          ".gg*",
                                          ".h5",
                                          ".hdf5",
                                          ".pt2",
                                          ".bz2",
                                          ".7z",
                                          ".tflite",
                                          ".keras",
                                          ".msgpack",
                                          ".pickle",
                                          ".joblib",
                                          ".engine",
                                          ".torch*",
                                          ".pytorch",
                                          ".mlmodel*",
                                          ".mlpackage",
                                          ".llamafile",
                                          ".litertlm",
                                          ".pdparams",
                                          ".caffemodel",
                                          ".checkpoint",
                                          ".weights",
                                          ".params",
                                          ".numpy"},
                               [&](const char* glob) { return matchesGlob(glob, suffix); });
}

} // namespace

std::span<const TargetFormat> targetFormats() {
    using Layout = TargetFormat::Layout;
    static const std::vector<TargetFormat> formats{
        {Target::Folder, "folder", "A model folder", {}, Layout::Transformers},
        {Target::Safetensors, "safetensors", "One safetensors file", {".safetensors"}},
        {Target::PyTorch,
         "pytorch",
         "One PyTorch file",
         {".pt", ".pth", ".bin", ".ckpt", ".pth.tar"},
         Layout::Source,
         true},
        {Target::Gguf, "gguf", "One GGUF file, for llama.cpp", {".gguf"}, Layout::Gguf},
    };
    return formats;
}

const TargetFormat& formatOf(Target target) {
    const std::span<const TargetFormat> formats = targetFormats();
    const auto found = std::ranges::find(formats, target, &TargetFormat::id);
    if (found == formats.end()) {
        throw std::logic_error("The target was not resolved.");
    }
    return *found;
}

std::string_view targetName(Target target) {
    return target == Target::Source ? sourceTargetName : formatOf(target).name;
}

Target parseTarget(std::string_view name) {
    std::vector<std::string> names{std::string(sourceTargetName)};
    for (const TargetFormat& format : targetFormats()) {
        if (format.name == name) {
            return format.id;
        }
        names.emplace_back(format.name);
    }
    if (name != sourceTargetName) {
        fail("the target '{}' is not known; use one of {}.", name, join(names, ", "));
    }
    return Target::Source;
}

std::string_view suffixIn(const fs::path& output, const TargetFormat& format) {
    const std::string name = lowerCase(output.filename().string());
    const auto found =
        std::ranges::find_if(format.suffixes, [&](std::string_view suffix) { return name.ends_with(suffix); });
    return found != format.suffixes.end() ? *found : "";
}

std::optional<Target> targetNamedBy(const fs::path& output) {
    for (const TargetFormat& format : targetFormats()) {
        if (!suffixIn(output, format).empty()) {
            return format.id;
        }
    }
    const bool namesFile = isFileSuffix(lowerCase(output.extension().string())) && !isFolder(output);
    return namesFile ? std::nullopt : std::optional(Target::Folder);
}

Target targetOf(const fs::path& output) {
    if (isHubAddress(output)) {
        fail<UsageError>("{}: Weightscope only reads from the Hub; write to a place on disk.", output.string());
    }
    if (const std::optional<Target> target = targetNamedBy(output)) {
        return *target;
    }
    std::vector<std::string> suffixes;
    for (const TargetFormat& format : targetFormats()) {
        suffixes.insert(suffixes.end(), format.suffixes.begin(), format.suffixes.end());
    }
    fail<UsageError>("{}: Weightscope writes no {} files; end the name in one of {}, or in a slash for a folder.",
                     output.string(), output.extension().string(), join(suffixes, ", "));
}

Target resolved(Target target, const Model& source) {
    if (target != Target::Source) {
        return target;
    }
    if (isInGgufLayout(source)) {
        return Target::Gguf;
    }
    if ((source.hasConfig() || source.container.isFolder) && !source.translation) {
        return Target::Folder;
    }
    return source.container.format->holdsObjects ? Target::PyTorch : Target::Safetensors;
}

} // namespace ws
