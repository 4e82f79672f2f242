#include "window/recovery_bar.h"

#include "common/file_dialogs.h"
#include "common/widgets.h"
#include "export/destination.h"

#include <QApplication>

namespace ws {
namespace {

void requireApartFromModel(Job& job, const fs::path& modelPath, const fs::path& output) {
    ModelPtr model;
    try {
        model = openModel(job, modelPath, OnDamage::ListTheRest);
    } catch (const Error&) {
        return; // A missing model is the usual reason to save its recipe.
    }
    requireApartFromSource(model->container, output);
}

} // namespace

RecoveryBar::RecoveryBar(Workspace& workspace)
    : title_(new ElidedLabel("cause")), steps_(new ElidedLabel("muted")), files_(workspace, Priority::Interactive) {
    setObjectName("recovery");
    title_->setObjectName("recoveryTitle");
    steps_->setObjectName("recoverySteps");
    QPushButton* restore = makeButton("Restore", "restoreRecipe", "primary");
    QPushButton* save = makeButton("Save as…", "saveRecovered");
    QPushButton* drop = makeButton("Discard", "discardRecovered");
    QHBoxLayout* row = makeRow({makeColumn({title_, steps_}, 2), restore, save, drop}, 8, {14, 8, 10, 8});
    row->setStretch(0, 1);
    QFrame* card = makeFrame("problem");
    card->setLayout(row);
    setLayout(makeRow({card}, 0, {12, 8, 12, 4}));
    hide();

    connect(restore, &QPushButton::clicked, this,
            [this] { Q_EMIT restoreWanted(RecipeBackup::Abandoned(offers_.front())); });
    connect(save, &QPushButton::clicked, this, &RecoveryBar::saveFirst);
    connect(drop, &QPushButton::clicked, this, [this] {
        // The second click of a double one would take the next offer too.
        if (nextDiscard_.hasExpired()) {
            nextDiscard_.setRemainingTime(QApplication::doubleClickInterval());
            discard(std::shared_ptr(offers_.front().backup));
        }
    });
    connect(&files_, &Worker::failed, this, &RecoveryBar::failed);
    connect(&files_, &Worker::busyChanged, this, [this] { setEnabled(!files_.isBusy()); });
    files_.run([shelf = RecipeBackup::usualShelf()](Job&) { return RecipeBackup::findAbandoned(shelf); },
               [this](const std::vector<RecipeBackup::Abandoned>& found) {
                   offers_ = found;
                   showFirst();
               });
}

bool RecoveryBar::withdraw(const RecipeBackup& backup) {
    const size_t ended = std::erase_if(offers_, [&](const auto& offer) { return offer.backup.get() == &backup; });
    showFirst();
    return ended > 0;
}

void RecoveryBar::showFirst() {
    setVisible(!offers_.empty());
    if (offers_.empty()) {
        return;
    }
    const RecipeBackup::Abandoned& offer = offers_.front();
    title_->setText(shown(fmt::format("A recipe for {} was unsaved when Weightscope last ended.{}", offer.origin.name,
                                      offers_.size() > 1 ? fmt::format(" (1 of {})", offers_.size()) : "")));
    title_->setToolTip(shownAsTooltip(offer.origin.path));
    steps_->setText(shown(join(offer.recipe.summaries(), "  ·  ")));
}

void RecoveryBar::saveFirst() {
    RecipeBackup::Abandoned offer = offers_.front();
    const QString path = askWhereToSave(this, "Save the recipe", "recipe.json", {"Recipes (*.json)"});
    if (path.isEmpty()) {
        return;
    }
    const fs::path modelPath = std::exchange(offer.origin.path, {});
    files_.run(
        [offer, modelPath, file = path.toStdString()](Job& job) {
            requireApartFromModel(job, modelPath, file);
            requireApartFromInputs(offer.recipe.inputs(), file);
            saveRecipe({offer.recipe, offer.origin}, file, true); // The dialog has confirmed replacing it.
            return offer.backup;
        },
        [this](const std::shared_ptr<RecipeBackup>& backup) { discard(backup); });
}

void RecoveryBar::discard(const std::shared_ptr<RecipeBackup>& backup) {
    if (withdraw(*backup)) {
        backup->discard();
    }
}

} // namespace ws
