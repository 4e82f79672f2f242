#pragma once

// One description for each format that is read. Other code asks a description, and never compares a format's name.

#include <array>
#include <cstdint>
#include <string_view>

namespace ws {

struct SourceFormat {
    /// Whose names and layout the tensors have.
    enum class Names : uint8_t { Any, Ggml, Meta };

    std::string_view name;           ///< As reports give it
    std::string_view title;          ///< As sentences and dialogs give it
    std::string_view filePatterns{}; ///< For file dialogs only: formats are recognised by content
    Names names = Names::Any;
    /// It holds the model's settings and tokenizer, so the files beside it are not its own.
    bool isSelfContained = false;
    /// It holds nested Python objects, which an export to a PyTorch file keeps.
    bool holdsObjects = false;
    bool holdsCode = false;
    /// Its files each hold a slice of every tensor, and their names mean nothing once the slices are joined.
    bool isSplitByRank = false;
    /// It is always saved from a dictionary of states, so a name starts with a key such as "model".
    bool namesStartWithKey = false;
    /// A compiler made it of a model, so a config beside it does not describe its tensors.
    bool isCompiled = false;

    bool hasGgmlNames() const { return names == Names::Ggml; }
    bool hasMetaNames() const { return names == Names::Meta; }
};

inline constexpr SourceFormat safetensorsFormat{
    .name = "safetensors", .title = "safetensors", .filePatterns = "*.safetensors"};

inline constexpr SourceFormat ggufFormat{.name = "gguf",
                                         .title = "GGUF",
                                         .filePatterns = "*.gguf",
                                         .names = SourceFormat::Names::Ggml,
                                         .isSelfContained = true};

inline constexpr SourceFormat pyTorchFormat{.name = "pytorch",
                                            .title = "PyTorch",
                                            .filePatterns = "*.pt *.pth *.bin *.ckpt *.pth.tar *.distcp",
                                            .holdsObjects = true};

inline constexpr SourceFormat torchScriptFormat{.name = "torchscript", .title = "TorchScript", .holdsCode = true};

inline constexpr SourceFormat distributedFormat{
    .name = "distributed", .title = "torch.distributed.checkpoint", .isSplitByRank = true, .namesStartWithKey = true};

inline constexpr SourceFormat metaFormat{
    .name = "meta", .title = "Meta", .names = SourceFormat::Names::Meta, .isSplitByRank = true};

inline constexpr SourceFormat zeroFormat{.name = "deepspeed", .title = "DeepSpeed ZeRO", .isSplitByRank = true};

inline constexpr SourceFormat fsdpFormat{.name = "fsdp", .title = "FSDP ranks", .isSplitByRank = true};

inline constexpr SourceFormat onnxFormat{
    .name = "onnx", .title = "ONNX", .filePatterns = "*.onnx", .holdsCode = true, .isCompiled = true};

inline constexpr SourceFormat pt2Format{
    .name = "pt2", .title = "torch.export", .filePatterns = "*.pt2", .holdsCode = true, .isCompiled = true};

inline constexpr SourceFormat execuTorchFormat{
    .name = "executorch", .title = "ExecuTorch", .filePatterns = "*.pte *.ptd", .holdsCode = true, .isCompiled = true};

inline constexpr SourceFormat numPyFormat{.name = "numpy", .title = "NumPy", .filePatterns = "*.npy *.npz"};

inline constexpr std::array sourceFormats{&safetensorsFormat, &ggufFormat, &pyTorchFormat,    &torchScriptFormat,
                                          &distributedFormat, &metaFormat, &zeroFormat,       &fsdpFormat,
                                          &onnxFormat,        &pt2Format,  &execuTorchFormat, &numPyFormat};

} // namespace ws
