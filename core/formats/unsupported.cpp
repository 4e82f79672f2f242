#include "formats/unsupported.h"

#include "base/text.h"

#include <array>

namespace ws {
namespace {

struct Signature {
    size_t offset;
    std::string_view bytes;
    std::string_view kind;
};

constexpr std::string_view keras =
    "it is a Keras or HDF5 file, which Weightscope does not read; save the weights as safetensors or .npz";
constexpr std::string_view oldGgml = "it has a GGML format from before GGUF, which Weightscope does not read; "
                                     "open a GGUF or the model that it was made from";
constexpr std::string_view compressed = "it is a compressed archive; unpack it, and open the model inside";

constexpr std::array signatures{
    Signature{0, "\x89HDF\r\n", keras},
    Signature{0, "lmgg", oldGgml},
    Signature{0, "fmgg", oldGgml},
    Signature{0, "tjgg", oldGgml},
    Signature{0, "algg", oldGgml},
    Signature{4, "TFL3", "it is a TensorFlow Lite model, which Weightscope does not read; open the model it came from"},
    Signature{0, "\177ELF",
              "it is a program or library, such as AOTInductor compiles, and no checkpoint; open the model's weights"},
    Signature{0, "\x1f\x8b\x08", compressed},
    Signature{0,
              "\xfd"
              "7zXZ",
              compressed},
    Signature{0, "\x28\xb5\x2f\xfd", compressed},
    Signature{0, "7z\xbc\xaf", compressed},
    Signature{0, "BZh", compressed},
    Signature{0, "Rar!", compressed},
    Signature{0, "PK\x05\x06", "it is a zip file with nothing in it; save the model again"},
};

bool hasAt(std::string_view bytes, size_t offset, std::string_view part) {
    return bytes.size() >= offset && bytes.substr(offset).starts_with(part);
}

std::string_view tarKind(std::string_view bytes) {
    return isOneOf(bytes.substr(0, bytes.find('\0')), {"sys_info", "pickle", "tensors", "storages", "././@PaxHeader"})
               ? "it is a tar archive such as PyTorch 0.1 saved, and Weightscope does not read tar-format PyTorch; "
                 "load and save it with a newer PyTorch, or unpack it"
               : "it is a tar archive, and Weightscope does not read those, nor tar-format PyTorch; unpack it";
}

bool isText(std::string_view bytes) {
    return std::ranges::all_of(bytes, [](char byte) {
        return static_cast<unsigned char>(byte) >= ' ' || byte == '\n' || byte == '\r' || byte == '\t';
    });
}

} // namespace

std::string_view textFileKind(std::string_view bytes) {
    bytes.remove_prefix(bytes.starts_with(byteOrderMark) ? byteOrderMark.size() : 0);
    const std::string text = lowerCase(bytes.substr(std::min(bytes.find_first_not_of(" \t\r\n"), bytes.size())));
    if (text.starts_with("version https://git-lfs") || text.starts_with("version https://hawser")) {
        return "it is a Git LFS pointer, not the model; run `git lfs pull` to fetch the data";
    }
    if (text.starts_with("/annex/objects/")) {
        return "it is a git-annex pointer, not the model; run `git annex get` to fetch the data";
    }
    if (text.starts_with('<') && (contains(text, "html") || contains(text, "<head") || contains(text, "<body"))) {
        return "it is an HTML page, not a model; download it again from the file's own link";
    }
    return "";
}

std::string unsupportedFileKind(std::string_view firstBytes) {
    constexpr size_t tarMagicOffset = 257;
    constexpr size_t shortestHeader = 10;
    constexpr size_t quotedBytes = 60;
    if (firstBytes.empty()) {
        return "the file is empty; download or save it again";
    }
    for (const Signature& signature : signatures) {
        if (hasAt(firstBytes, signature.offset, signature.bytes)) {
            return std::string(signature.kind);
        }
    }
    if (const std::string_view kind = textFileKind(firstBytes); !kind.empty()) {
        return std::string(kind);
    }
    if (hasAt(firstBytes, tarMagicOffset, "ustar")) {
        return std::string(tarKind(firstBytes));
    }
    if (firstBytes.size() < shortestHeader) {
        return fmt::format("the file is truncated to {}, less than any header; download or copy it again",
                           countOf(std::ssize(firstBytes), "byte"));
    }
    if (firstBytes[0] == '\x80' && firstBytes[1] >= 2 && firstBytes[1] <= 5) {
        return "it is a plain Python pickle, which can run code when loaded, and not a file of torch.save; "
               "save the weights with torch.save or as safetensors";
    }
    if (firstBytes.find_first_not_of('\0') == std::string_view::npos) {
        return "it starts with nothing but zeros, as an unfinished download does; download it again";
    }
    if (isText(firstBytes)) {
        return fmt::format("it is text that starts \"{}\", not a model; check the name, or download it again",
                           asUtf8(firstBytes.substr(0, std::min(firstBytes.find_first_of("\r\n", 8), quotedBytes))));
    }
    return "it is not a safetensors, PyTorch, GGUF, ONNX, ExecuTorch or NumPy file; open one of those, or a model "
           "folder";
}

std::string_view unsupportedZipKind(const ZipArchive& archive) {
    const auto holdsFile = [&](std::string_view end) {
        return std::ranges::any_of(archive.entries(),
                                   [&](const auto& entry) { return ("/" + entry.first).ends_with(end); });
    };
    if (holdsFile("/model.weights.h5") || holdsFile("/model.weights.npz")) {
        return keras;
    }
    if (holdsFile("/.data/extern_modules")) {
        return "it is a torch.package archive, which Weightscope does not read; save the state_dict with torch.save";
    }
    if (holdsFile("/model.json") && holdsFile("/tensors/0")) {
        return "it is TorchScript from before PyTorch 1.3, which Weightscope does not read; load and save it again";
    }
    return "";
}

} // namespace ws
