#pragma once

#include "edit/recipe.h"
#include "formats/model_files.h"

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
    Target target;                         ///< Never `Source`
    std::vector<File> files{};             ///< Those that hold the weights
    std::vector<Placement> placements{};   ///< One for each weight
    SideFiles sideFiles{};                 ///< All else that a folder gets
    std::vector<std::string> leftBehind{}; ///< What the source's folder holds, and the export's does not
    /// For that target, in place of the placements and the file's header.
    std::shared_ptr<const PyTorchFile> pyTorch{};
    /// The second file of a GGUF with a vision tower, which goes to `mmprojPathFor` the output.
    std::shared_ptr<const ExportPlan> mmproj{};

    const TargetFormat& format() const { return formatOf(target); }

    /// The size of the weight files, with the mmproj.
    int64_t bytes() const;
    std::map<std::string, int64_t> sideFileBytes() const;
    /// The size of all that is written.
    int64_t totalBytes() const;
    /// "1.6 MB in 5 files"
    std::string sizeText() const;
    /// A sentence. Empty if nothing is left behind.
    std::string leftBehindText() const;
};

/// "mmproj-NAME.gguf" beside it, as llama.cpp's converter names it.
fs::path mmprojPathFor(const fs::path& output);

/// Like `listSome`, but it cuts only a list that is too long to read.
std::string listFiles(const std::vector<std::string>& names);

constexpr int64_t defaultShardBytes = 5'000'000'000;

/// Reads no values. A folder's weights are cut into shards of at most `shardBytes`, where tensors allow.
ExportPlan planExport(EditedModel edited, Target target, int64_t shardBytes = defaultShardBytes);

} // namespace ws
