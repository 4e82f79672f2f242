#include "recipe/step_form.h"

#include "base/text.h"
#include "common/widgets.h"

#include <QAbstractSpinBox>
#include <QFileDialog>
#include <QLineEdit>
#include <QPointer>

namespace ws {

void StepForm::setEdit(const Edit& edit) {
    edit_ = edit;
    displaying_ = true;
    display(edit_);
    for (const auto& [box, globs] : globBoxes_) {
        box->setText(QString::fromStdString(join(selectionOf(edit_)->*globs, ", ")));
    }
    displaying_ = false;
}

void StepForm::takeOnly(const std::vector<std::string>& globs) {
    Edit changed = edit_;
    selectionOf(changed)->only = globs;
    Q_EMIT edited(changed, 0);
}

QLineEdit* StepForm::makeTextBox(const char* name, const QString& placeholder,
                                 std::function<void(const std::string&)> take) {
    auto* box = new QLineEdit;
    box->setObjectName(name);
    box->setPlaceholderText(placeholder);
    box->setAccessibleName(placeholder);
    connect(box, &QLineEdit::editingFinished, this, [box, take = std::move(take)] {
        if (box->isModified()) {
            box->setModified(false);
            take(box->text().trimmed().toStdString());
        }
    });
    return box;
}

QLineEdit* StepForm::makeCalibrationBox(const char* name, const std::function<void(const std::string&)>& take) {
    QLineEdit* box = makeTextBox(name, "The built-in calibration text", take);
    box->setAccessibleName("The calibration text");
    box->setToolTip("A file of text like what the model will read, but not the one that you evaluate on");
    QPushButton* choose = makeButton("Choose…", "chooseCalibration", "compact");
    connect(choose, &QPushButton::clicked, this, [this, take] {
        const QPointer<QWidget> form = this; // A recipe that arrives meanwhile may remove the step.
        const QString path = QFileDialog::getOpenFileName(window(), "Choose a calibration text");
        if (form && !path.isEmpty()) {
            take(path.toStdString());
        }
    });
    (new QWidget(this))->setLayout(makeRow({box, choose}, 6));
    return box;
}

void StepForm::setUpNumberBox(QAbstractSpinBox& box, const char* name, const QString& accessibleName) {
    box.setObjectName(name);
    box.setAccessibleName(accessibleName);
    box.setButtonSymbols(QAbstractSpinBox::NoButtons);
    box.setAlignment(Qt::AlignRight);
    box.setKeyboardTracking(false);
    box.setFixedWidth(78);
}

QWidget* StepForm::makeSelectionRow() {
    auto* row = new QWidget;
    row->setLayout(makeRow(
        {makeGlobBox("only", "Only these", &Selection::only), makeGlobBox("skip", "Skip these", &Selection::skip)}, 6));
    return row;
}

QLineEdit* StepForm::makeGlobBox(const char* name, const QString& placeholder,
                                 std::vector<std::string> Selection::* globs) {
    QLineEdit* box = makeTextBox(name, placeholder, [this, globs](const std::string& text) {
        // Hiding a box ends its editing, which must not change the recipe in the middle of an undo.
        if (displaying_) {
            return;
        }
        Edit changed = edit_;
        std::vector<std::string>& list = selectionOf(changed)->*globs;
        list.clear();
        for (const QString& glob : QString::fromStdString(text).split(',')) {
            if (!glob.trimmed().isEmpty()) {
                list.push_back(glob.trimmed().toStdString());
            }
        }
        Q_EMIT edited(changed, 0);
    });
    box->setAccessibleName(placeholder + " tensors");
    box->setToolTip("Names or globs, with commas between: *.mlp.*, lm_head");
    globBoxes_.emplace_back(box, globs);
    return box;
}

} // namespace ws
