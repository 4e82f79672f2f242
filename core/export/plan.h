#pragma once

#include "edit/recipe.h"

namespace ws {

struct PyTorchFile;

/// Every byte's place in an export. The preview, the size and the writer all follow this one plan.
struct ExportPlan {
    struct File {
        std::string name;
        std::string header;
        int64_t bytes;
    };

    struct Placement {
        size_t file = 0;
        /// One for each of the weight's stored entries. Empty for one that is not written.
        std::vector<int64_t> offsets;
    };

    EditedModel edited;
    Target target; ///< Never `Source`
    std::vector<File> files;
    std::vector<Placement> placements; ///< One for each weight
    std::string shardIndex;            ///< Empty for a single file
    /// For that target, in place of the placements and the file's header.
    std::shared_ptr<const PyTorchFile> pyTorch{};

    /// The size of the weight files.
    int64_t bytes() const;
};

constexpr int64_t defaultShardBytes = 5'000'000'000;

/// Reads no values. A folder's weights are cut into shards of at most `shardBytes`, where tensors allow.
ExportPlan planExport(EditedModel edited, Target target, int64_t shardBytes = defaultShardBytes);

/// The format that an output's name asks for.
Target targetOf(const fs::path& output);

} // namespace ws
