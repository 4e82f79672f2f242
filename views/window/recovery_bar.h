#pragma once

#include "common/worker.h"
#include "edit/recipe_backup.h"

#include <QDeadlineTimer>
#include <QWidget>

class QLabel;

namespace ws {

/// Offers, one at a time, the recipes that were unsaved when the program crashed or was killed. Hidden if there are
/// none.
class RecoveryBar : public QWidget {
    Q_OBJECT

public:
    explicit RecoveryBar(Workspace& workspace);

    bool isSettled() const { return !files_.isBusy(); }
    /// Ends the offer of this backup. False if it has ended already.
    bool withdraw(const RecipeBackup& backup);

Q_SIGNALS:
    void restoreWanted(const ws::RecipeBackup::Abandoned& offer);
    void failed(const QString& message);

private:
    void showFirst();
    void saveFirst();
    void discard(const std::shared_ptr<RecipeBackup>& backup);

    std::vector<RecipeBackup::Abandoned> offers_;
    QLabel* title_;
    QLabel* steps_;
    QDeadlineTimer nextDiscard_;
    Worker files_;
};

} // namespace ws
