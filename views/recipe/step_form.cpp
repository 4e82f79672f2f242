#include "recipe/step_form.h"

#include "base/text.h"
#include "base/typed_values.h"
#include "common/widgets.h"
#include "edit/recipe.h"

#include <QAbstractSpinBox>
#include <QCheckBox>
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
    if (displayCalibration_) {
        displayCalibration_();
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

void StepForm::changeCalibration(const std::function<void(CalibrationSettings&)>& modify) {
    Edit changed = edit_;
    std::visit(
        [&](auto& step) {
            if constexpr (requires { step.calibration; }) {
                modify(step.calibration);
                step.calibration.isTextOnly = step.calibration.isTextOnly && !step.calibration.text.empty();
            }
        },
        changed);
    if (!displaying_) {
        Q_EMIT edited(changed, 0);
    }
}

QWidget* StepForm::makeCalibrationRows() {
    const auto takeText = [this](const std::string& path) {
        changeCalibration([&](CalibrationSettings& settings) { settings.setPath(path); });
    };
    QLineEdit* text = makeTextBox("calibrationText", "Data to calibrate on", takeText);
    text->setToolTip(
        "Data like what the model will see, but not what you evaluate on. A language model also writes its own.");
    QPushButton* choose = makeButton("File…", "chooseCalibration", "compact");
    QPushButton* chooseFolder = makeButton("Folder…", "chooseCalibrationFolder", "compact");
    auto* only = new QCheckBox("That text alone");
    only->setObjectName("calibrationTextOnly");
    only->setToolTip("Otherwise the model also writes text of its own, in many languages, code and chat");
    QLineEdit* context = makeTextBox("calibrationContext", "Window: 512 tokens", [this](const std::string& typed) {
        const std::optional<int64_t> size = parseCount(typed);
        changeCalibration(
            [&](CalibrationSettings& settings) { settings.context = size || typed.empty() ? size : settings.context; });
        displayCalibration_();
    });
    for (QPushButton* button : {choose, chooseFolder}) {
        connect(button, &QPushButton::clicked, this, [this, takeText, isFile = button == choose] {
            const QPointer<QWidget> form = this; // A recipe that arrives meanwhile may remove the step.
            const QString path = isFile ? QFileDialog::getOpenFileName(window(), "Choose a text or a table")
                                        : QFileDialog::getExistingDirectory(window(), "Choose a folder of pictures");
            if (form && !path.isEmpty()) {
                takeText(path.toStdString());
            }
        });
    }
    connect(only, &QCheckBox::clicked, this,
            [this](bool on) { changeCalibration([&](CalibrationSettings& settings) { settings.isTextOnly = on; }); });
    auto* rows = new QWidget;
    rows->setLayout(makeColumn({makeRow({text, choose, chooseFolder}, 6), makeRow({only, context}, 6)}, 6));
    displayCalibration_ = [=, this] {
        const Step step{edit_};
        const CalibrationSettings* settings = step.calibration();
        rows->setVisible(settings != nullptr);
        if (settings != nullptr) {
            text->setText(QString::fromStdString(settings->path()));
            only->setChecked(settings->isTextOnly);
            only->setVisible(!settings->text.empty());
            context->setText(settings->context ? QString::number(*settings->context) : "");
            context->setVisible(!settings->text.empty() || settings->context);
        }
    };
    return rows;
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
