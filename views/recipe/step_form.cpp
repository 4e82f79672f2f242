#include "recipe/step_form.h"

#include "base/text.h"
#include "common/widgets.h"

#include <QAbstractSpinBox>
#include <QLineEdit>

namespace ws {
namespace {

Selection* selectionOf(Edit& edit) {
    return std::visit(
        [](auto& step) -> Selection* {
            if constexpr (requires { step.selection; }) {
                return &step.selection;
            } else {
                return nullptr;
            }
        },
        edit);
}

} // namespace

void StepForm::setEdit(const Edit& edit) {
    edit_ = edit;
    displaying_ = true;
    display(edit_);
    for (const auto& [box, globs] : globBoxes_) {
        box->setText(QString::fromStdString(join(selectionOf(edit_)->*globs, ", ")));
    }
    displaying_ = false;
}

quint64 StepForm::newGesture() {
    static quint64 last = 0;
    return ++last;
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
    auto* box = new QLineEdit;
    box->setObjectName(name);
    box->setPlaceholderText(placeholder);
    box->setAccessibleName(placeholder + " tensors");
    box->setToolTip("Names or globs, with commas between: *.mlp.*, lm_head");
    globBoxes_.emplace_back(box, globs);
    connect(box, &QLineEdit::editingFinished, this, [this, box, globs] {
        if (!box->isModified()) {
            return;
        }
        Edit changed = edit_;
        std::vector<std::string>& list = selectionOf(changed)->*globs;
        list.clear();
        for (const QString& glob : box->text().split(',')) {
            if (!glob.trimmed().isEmpty()) {
                list.push_back(glob.trimmed().toStdString());
            }
        }
        Q_EMIT edited(changed, 0);
    });
    return box;
}

} // namespace ws
