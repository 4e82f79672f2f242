#pragma once

#include "base/staging.h"

#include <set>
#include <vector>

namespace ws {

/// A model folder that appears whole or not at all.
///
/// Replacing a folder removes all that a loader would read of the old model, and keeps every other file. Those are
/// first linked into the new folder, so that at no moment is one anywhere else.
class FolderOutput {
public:
    /// Checks the destination before any work is done.
    FolderOutput(const fs::path& destination, bool replace);

    const fs::path& destination() const { return destination_; }
    /// Where to write the new folder's files.
    const fs::path& path() const { return staging_.path(); }

    /// Once the side files are written: fails if the folder has a config, a tokenizer or a whole model's weights, and
    /// the export has none. Removing them would lose them, and keeping them would mix two models.
    void requireReplaceable() const;

    /// Adds which files were removed and kept.
    void commit(std::vector<std::string>& warnings, std::vector<std::string>& notes);

private:
    std::set<std::string> oldModelFiles() const;
    void carryOver(std::vector<std::string>& warnings, std::vector<std::string>& notes);
    static bool keep(const fs::directory_entry& entry, const fs::path& twin);
    std::string removeOldFolder();
    bool oldFolderIsSpent() const;

    fs::path destination_;
    bool replace_;
    Staging staging_;
    std::set<std::string> superseded_;
};

} // namespace ws
