#include "edit/recipe_backup.h"

#include "base/staging.h"
#include "base/system.h"

#include <spdlog/spdlog.h>

#include <random>

namespace ws {
namespace {

// Each backup has a folder to be locked, since its file is replaced at every change.
constexpr const char* fileName = "recipe.json";

std::vector<fs::path> foldersNewestFirst(const fs::path& shelf) {
    std::error_code absent;
    std::multimap<fs::file_time_type, fs::path, std::greater<>> byTime;
    for (const fs::directory_entry& entry : fs::directory_iterator(shelf, absent)) {
        byTime.emplace(entry.last_write_time(absent), entry.path());
    }
    std::vector<fs::path> folders;
    folders.reserve(byTime.size());
    for (const auto& [time, folder] : byTime) {
        folders.push_back(folder);
    }
    return folders;
}

} // namespace

Recipe withWholePaths(Recipe recipe) {
    for (Step& step : recipe.steps) {
        for (std::string* path : step.paths()) {
            // What is no file stays as it is, since it may be "org/name".
            if (isTaken(*path)) {
                *path = wholePath(*path);
            }
        }
    }
    return recipe;
}

fs::path RecipeBackup::usualShelf() {
    return stateFolder() / "unsaved";
}

std::vector<RecipeBackup::Abandoned> RecipeBackup::findAbandoned(const fs::path& shelf) {
    std::vector<Abandoned> found;
    for (const fs::path& folder : foldersNewestFirst(shelf)) {
        const auto backup = std::make_shared<RecipeBackup>(shelf);
        backup->folder_ = folder;
        backup->lock_ = FolderLock::tryToTake(folder);
        if (!backup->lock_) {
            continue;
        }
        if (std::error_code cause; fs::status(folder / fileName, cause).type() == fs::file_type::not_found) {
            backup->discard();
            continue;
        }
        try {
            RecipeFile file = parseUnfinishedRecipe(readTextFile(folder / fileName), folder / fileName);
            found.push_back({backup, std::move(file.recipe), file.origin.value_or(RecipeOrigin())});
        } catch (const Error& error) {
            // It stays: a newer Weightscope may have left it.
            spdlog::warn("An unsaved recipe cannot be offered. {}", error.what());
        }
    }
    return found;
}

RecipeBackup::RecipeBackup(const fs::path& shelf) {
    std::random_device random;
    folder_ = shelf / fmt::format("{:08x}{:08x}", random(), random());
}

void RecipeBackup::keep(const Recipe& recipe, const Model& model) {
    RecipeOrigin origin = RecipeOrigin::of(model);
    origin.path = wholePath(model.container.path);
    const RecipeFile file{withWholePaths(recipe), origin};
    const std::scoped_lock guard(mutex_);
    if (isDiscarded_) {
        return;
    }
    if (!lock_) {
        std::error_code ignored; // Writing reports the same cause.
        fs::create_directories(folder_, ignored);
        lock_ = FolderLock::tryToTake(folder_);
    }
    saveRecipe(file, folder_ / fileName, true);
}

void RecipeBackup::clear() {
    const std::scoped_lock guard(mutex_);
    remove();
}

void RecipeBackup::discard() {
    const std::scoped_lock guard(mutex_);
    isDiscarded_ = true;
    remove();
}

void RecipeBackup::remove() {
    std::error_code ignored; // At worst it is offered once more.
    fs::remove_all(folder_, ignored);
    lock_.reset();
}

} // namespace ws
