#pragma once

#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "formats/source_format.h"
#include "tensor/tensor.h"

#include <map>
#include <optional>

namespace ws {

class ChecksummedRegion;
struct Encoding;

/// A tensor as its file names it.
struct StoredTensor {
    /// What the file's structure says that it is, if not a parameter.
    enum class Use : uint8_t { Unknown, Buffer, Optimizer };

    std::string name;
    TensorPtr values;
    std::optional<bool> requiresGrad{}; ///< Only where the file marks it as a parameter
    Use use = Use::Unknown;
    std::shared_ptr<const Encoding> encoding{}; ///< Null for a plain array
};

/// A way of holding a tensor that safetensors has no name for, so that an export writes the decoded values.
struct Encoding {
    enum class Kind : uint8_t { Quantized, Sparse, Masked, Nested, Shard };

    Kind kind;
    std::string type; ///< "q4_k", "sparse_csr"
    /// What the file holds, each named by what follows the tensor's name.
    std::vector<StoredTensor> parts;
    /// Of a nested tensor, whose values are those of its components one after another.
    std::vector<Shape> components{};
};

/// A key of a file's own metadata.
struct Property {
    std::string key;
    Json value;                    ///< Of a long array, the first few items
    int64_t length = 0;            ///< Of an array
    std::function<Json()> whole{}; ///< Reads all of a long array
    /// Its type and value as a little-endian GGUF holds them, which JSON cannot tell. Empty in other formats.
    std::function<std::string()> encoded{};
};

/// A function or class, beyond those of ordinary checkpoints, that loading a pickle would import.
struct PickleImport {
    std::string file;
    std::string name;
    bool runsCode = false; ///< It is called, or can do anything. Otherwise it only names a class or function.
};

/// A config, tokenizer or other file that travels with the weights.
struct SideFile {
    fs::path source;
    std::optional<std::string> text{}; ///< Stands in for the source, once it was read or edited
};

/// All that a checkpoint holds besides its tensors.
struct Container {
    fs::path path;
    const SourceFormat* format = &safetensorsFormat;
    bool isFolder = false;
    std::vector<InputFilePtr> weightFiles;
    fs::path shardIndex;                         ///< Empty without shards
    std::map<std::string, std::string> metadata; ///< safetensors' own, which an export carries along
    std::vector<Property> properties;            ///< GGUF's
    std::map<std::string, SideFile> sideFiles;   ///< By path within the folder
    /// The subfolders of a pipeline that hold weights. Their tensors' names start with the folder's and a dot.
    std::vector<std::string> components;
    std::map<std::string, std::map<std::string, std::string>> componentMetadata; ///< For each of those
    /// The uncompressed zip entries that hold tensors.
    std::vector<std::shared_ptr<const ChecksummedRegion>> checksummed;
    /// Epoch counters, hyperparameters and the like, which safetensors cannot hold.
    std::vector<std::string> plainValues;
    std::vector<Property> savedValues; ///< What is in those, each under the path to it
    std::vector<PickleImport> imports;
    /// Errors for the parts that are missing or broken. What is listed is then partial, and nothing is exported.
    std::vector<std::string> damage;
    /// Why an intact file is no model to export, as a clause and advice. Empty if nothing speaks against it.
    std::string exportRefusal;
    std::vector<std::string> warnings;
    bool countsAreUncertain = false;

    void warnOnce(const std::string& warning) {
        if (std::ranges::find(warnings, warning) == warnings.end()) {
            warnings.push_back(warning);
        }
    }

    /// Takes over the files of a part of the model, and what is wrong with them.
    void includeFilesOf(const Container& part) {
        weightFiles.insert(weightFiles.end(), part.weightFiles.begin(), part.weightFiles.end());
        checksummed.insert(checksummed.end(), part.checksummed.begin(), part.checksummed.end());
        imports.insert(imports.end(), part.imports.begin(), part.imports.end());
        damage.insert(damage.end(), part.damage.begin(), part.damage.end());
    }

    /// Warns of something that may make the counts wrong.
    void doubt(std::string warning) {
        warnings.push_back(std::move(warning));
        countsAreUncertain = true;
    }
};

struct Checkpoint {
    Container container;
    std::vector<StoredTensor> tensors;
};

inline std::shared_ptr<const Encoding> makeEncoding(Encoding::Kind kind, std::string_view type,
                                                    std::vector<StoredTensor> parts) {
    return std::make_shared<const Encoding>(Encoding{kind, std::string(type), std::move(parts)});
}

inline std::string trailingBytesWarning(const InputFile& file, int64_t end) {
    return fmt::format("{} has {} after its last tensor, which Weightscope ignores.", file.path().string(),
                       countOf(file.size() - end, "trailing byte"));
}

/// Stands for the values of a tensor that is listed and counted only. `why` follows "since".
inline TensorPtr undecodedTensor(const fs::path& path, std::string_view name, const Shape& shape,
                                 std::string_view why) {
    return unreadableTensor(DType::F32, shape,
                            fmt::format("{}: the values of '{}' are not decoded, since {}; open another copy of the "
                                        "model to see them.",
                                        path.string(), name, why));
}

} // namespace ws
