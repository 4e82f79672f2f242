#pragma once

#include "base/staging.h"

#include <set>
#include <vector>

namespace ws {

/// A model folder that appears whole or not at all. When it replaces one, everything there that is not the
/// old model's is first linked into the new folder, so that at no moment is such a file anywhere else.
class FolderOutput {
public:
    /// Checks the destination before any work is done.
    FolderOutput(const fs::path& destination, bool replace);

    const fs::path& destination() const { return destination_; }
    /// Where to write the new folder's files.
    const fs::path& path() const { return staging_.path(); }

    /// Returns warnings.
    std::vector<std::string> commit();

private:
    void carryOver(std::vector<std::string>& warnings);
    std::string removeOldFolder();
    bool oldFolderIsSpent() const;

    fs::path destination_;
    bool replace_;
    Staging staging_;
    std::set<std::string> superseded_;
};

} // namespace ws
