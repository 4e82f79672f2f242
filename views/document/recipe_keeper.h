#pragma once

#include "document/document.h"

namespace ws {

class RecipeBackup;

/// Keeps a backup of a document's recipe for as long as that is unsaved.
class RecipeKeeper : public QObject {
    Q_OBJECT

public:
    explicit RecipeKeeper(Document& document);

    /// Takes over a backup from an earlier run, so that the recipe is on disk throughout.
    void adopt(std::shared_ptr<RecipeBackup> backup);
    /// Called when the user closes the model.
    void discard();
    bool isSettled() const { return !pause_.isActive() && !writer_.isBusy(); }

private:
    void write();

    const Document& document_;
    std::shared_ptr<RecipeBackup> backup_;
    bool hasWarned_ = false;
    QTimer pause_; ///< Gathers the moves of a slider into one write
    Worker writer_;
};

} // namespace ws
