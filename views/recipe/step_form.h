#pragma once

#include "edit/pad/pad_choices.h"
#include "edit/steps.h"

#include <QWidget>

class QAbstractSpinBox;
class QLineEdit;

namespace ws {

/// The controls for one kind of step. A form changes only the field that was touched, so a value from a
/// recipe file that its controls cannot show exactly is never altered by accident.
class StepForm : public QWidget {
    Q_OBJECT

public:
    /// `edit` is of the form's own kind.
    void setEdit(const Edit& edit);

    /// For a form with a choice of them: those that apply to the model.
    virtual void offerMethods(const std::vector<NarrowStep::Method>& /*methods*/) {}
    virtual void offerPadding(const PadChoices& /*choices*/) {}

    bool hasSelection() const { return !globBoxes_.empty(); }
    /// Narrows a step that has a selection to these globs.
    void takeOnly(const std::vector<std::string>& globs);

Q_SIGNALS:
    /// Changes with the same nonzero `gesture` are one movement of one control.
    void edited(const ws::Edit& edit, quint64 gesture);

protected:
    virtual void display(const Edit& edit) = 0;

    template <typename Kind, typename Modify>
    void change(const Modify& modify, quint64 gesture = 0) {
        if (!displaying_) {
            Edit changed = edit_;
            modify(std::get<Kind>(changed));
            Q_EMIT edited(changed, gesture);
        }
    }

    /// A text box that calls `take` when its text was changed and left.
    QLineEdit* makeTextBox(const char* name, const QString& placeholder, std::function<void(const std::string&)> take);
    static void setUpNumberBox(QAbstractSpinBox& box, const char* name, const QString& accessibleName);

    /// The "only" and "skip" boxes, for a kind of step that has a selection.
    QWidget* makeSelectionRow();
    /// What to calibrate on, for a kind of step that may. They are shown while the step does.
    QWidget* makeCalibrationRows();

private:
    QLineEdit* makeGlobBox(const char* name, const QString& placeholder, std::vector<std::string> Selection::* globs);

    void changeCalibration(const std::function<void(CalibrationSettings&)>& modify);

    Edit edit_;
    std::function<void()> displayCalibration_;
    bool displaying_ = false;
    std::vector<std::pair<QLineEdit*, std::vector<std::string> Selection::*>> globBoxes_;
};

StepForm* makePruneForm();
StepForm* makePadForm();
StepForm* makeCastForm();
StepForm* makeQuantizeForm();
StepForm* makeNarrowForm();
StepForm* makeDropLayersForm();
StepForm* makeRenameForm();
StepForm* makeDropForm();
StepForm* makeMetadataForm();
StepForm* makeMergeForm();
StepForm* makeTrimVocabularyForm();

} // namespace ws
