#pragma once

#include "base/folder_lock.h"
#include "edit/recipe_file.h"

#include <mutex>

namespace ws {

/// For a recipe that is kept, since the next start may have another working folder.
Recipe withWholePaths(Recipe recipe);

/// A copy on disk of a recipe that is being edited. Unless it is discarded, it outlives the program. Thread-safe.
class RecipeBackup {
public:
    struct Abandoned {
        std::shared_ptr<RecipeBackup> backup;
        Recipe recipe;
        RecipeOrigin origin;
    };

    static fs::path usualShelf();
    /// The backups on `shelf` that no running program holds, newest first. They are held from now on.
    static std::vector<Abandoned> findAbandoned(const fs::path& shelf);

    /// Nothing is written yet.
    explicit RecipeBackup(const fs::path& shelf);

    /// Fails, and leaves the copy before it, for a recipe that could not be read again.
    void keep(const Recipe& recipe, const Model& model);
    /// Removes the copy, until the next `keep`.
    void clear();
    /// Removes it for good, even if a `keep` is on its way.
    void discard();

private:
    void remove();

    std::mutex mutex_;
    fs::path folder_;
    std::optional<FolderLock> lock_;
    bool isDiscarded_ = false;
};

} // namespace ws
