#include "document/recipe_keeper.h"

#include "edit/recipe_backup.h"

#include <spdlog/spdlog.h>

namespace ws {

RecipeKeeper::RecipeKeeper(Document& document)
    : document_(document), backup_(std::make_shared<RecipeBackup>(RecipeBackup::usualShelf())),
      writer_(document.workspace(), Priority::Background) {
    pause_.setSingleShot(true);
    pause_.setInterval(100);
    const auto writeSoon = [this] {
        if (!pause_.isActive()) {
            pause_.start();
        }
    };
    connect(&document, &Document::recipeChanged, this, writeSoon);
    connect(&document, &Document::recipeSaved, this, writeSoon);
    connect(&pause_, &QTimer::timeout, this, &RecipeKeeper::write);
    connect(&writer_, &Worker::failed, this, [this](const QString& message) {
        if (!std::exchange(hasWarned_, true)) {
            spdlog::warn("The recipe has no backup against a crash. {}", message.toStdString());
        }
    });
}

void RecipeKeeper::adopt(std::shared_ptr<RecipeBackup> backup) {
    std::exchange(backup_, std::move(backup))->discard();
}

void RecipeKeeper::discard() {
    backup_->discard();
}

void RecipeKeeper::write() {
    writer_.run(
        [backup = backup_, isUnsaved = document_.hasUnsavedRecipe(), recipe = document_.recipe(),
         model = document_.opened()->model](Job&) {
            if (isUnsaved) {
                backup->keep(recipe, *model);
            } else {
                backup->clear();
            }
            return true;
        },
        [](bool) {}, Worker::Running::Finish);
}

} // namespace ws
