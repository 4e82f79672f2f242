#pragma once

#include "base/file.h"
#include "tensor/tensor.h"

#include <map>
#include <optional>

namespace ws {

/// A tensor as its file names and holds it.
struct StoredTensor {
    /// What the file's structure says that it is, if not a parameter.
    enum class Use : uint8_t { Unknown, Buffer, Optimizer };

    std::string name;
    TensorPtr values;
    std::optional<bool> requiresGrad{}; ///< Only where the file marks it as a parameter
    Use use = Use::Unknown;
};

/// A config, tokenizer or other file that travels with the weights.
struct SideFile {
    fs::path source;
    std::optional<std::string> text{}; ///< Stands in for the source, once it was read or edited
};

/// All that a checkpoint holds besides its tensors.
struct Container {
    fs::path path;
    std::string format;
    bool isFolder = false;
    std::vector<InputFilePtr> weightFiles;
    fs::path shardIndex; ///< Empty without shards
    std::map<std::string, std::string> metadata;
    std::map<std::string, SideFile> sideFiles; ///< By path within the folder
    /// Tensors that are there but cannot be read. Counts are then partial, and nothing is exported.
    std::vector<std::string> unreadable;
    /// Epoch counters, hyperparameters and the like, which safetensors cannot hold.
    std::vector<std::string> plainValues;
    std::vector<std::string> warnings;
};

struct Checkpoint {
    Container container;
    std::vector<StoredTensor> tensors;
};

/// Far above real tensors, and low enough for recursion over dimensions.
constexpr size_t rankLimit = 64;

} // namespace ws
