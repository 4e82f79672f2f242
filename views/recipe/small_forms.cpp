#include "recipe/step_form.h"

#include "base/text.h"
#include "common/file_dialogs.h"
#include "common/widgets.h"
#include "recipe/amount_row.h"

#include <QCheckBox>
#include <QLineEdit>
#include <QPointer>

namespace ws {
namespace {

/// A form whose controls each stand for one member of the step.
template <typename Kind>
class MemberForm : public StepForm {
protected:
    QLineEdit* boxFor(std::string Kind::* member, const char* name, const QString& placeholder) {
        QLineEdit* box = makeTextBox(name, placeholder, [this, member](const std::string& text) {
            change<Kind>([&](Kind& step) { step.*member = text; });
        });
        displays_.push_back([box, member](const Kind& step) { box->setText(QString::fromStdString(step.*member)); });
        return box;
    }

    QCheckBox* boxFor(bool Kind::* member, const char* name, const QString& text) {
        auto* box = new QCheckBox(text);
        box->setObjectName(name);
        connect(box, &QCheckBox::clicked, this,
                [this, member](bool on) { change<Kind>([&](Kind& step) { step.*member = on; }); });
        displays_.push_back([box, member](const Kind& step) { box->setChecked(step.*member); });
        return box;
    }

    void display(const Edit& edit) override {
        for (const auto& show : displays_) {
            show(std::get<Kind>(edit));
        }
    }

    std::vector<std::function<void(const Kind&)>> displays_;
};

class CastForm final : public StepForm {
public:
    CastForm() {
        setLayout(makeColumn({type_}));
        connect(type_, &Picker::currentTextChanged, this, [this](const QString& type) {
            change<CastStep>([&](CastStep& step) { step.dtype = CastStep::parseType(type.toStdString()); });
        });
    }

private:
    void display(const Edit& edit) override {
        type_->setCurrentText(shown(elementType(std::get<CastStep>(edit).dtype).name));
    }

    Picker* type_ = new Picker({"float32", "float16", "bfloat16"}, "castType", "Type to cast to");
};

struct NarrowForm final : MemberForm<NarrowStep> {
    NarrowForm() {
        auto* amount = new AmountRow("narrow", "Channels to remove");
        auto* byWeights = new QCheckBox("Rank by the weights alone");
        byWeights->setObjectName("narrowByWeights");
        byWeights->setToolTip("Without running the model, for one that will be trained again");
        setLayout(makeColumn({amount, makeCalibrationRows(), byWeights,
                              makeParagraph("Removes the channels that matter least, so the file shrinks.", "caption")},
                             6));
        connect(amount, &AmountRow::changed, this, [this](const Amount& chosen, quint64 gesture) {
            change<NarrowStep>([&](NarrowStep& step) { step.amount = chosen; }, gesture);
        });
        connect(byWeights, &QCheckBox::clicked, this, [this](bool on) {
            change<NarrowStep>([&](NarrowStep& step) { step = {.amount = step.amount, .byWeights = on}; });
        });
        displays_.emplace_back([=](const NarrowStep& step) {
            amount->setAmount(step.amount);
            byWeights->setChecked(step.byWeights);
        });
    }
};

struct DropLayersForm final : MemberForm<DropLayersStep> {
    DropLayersForm() {
        setLayout(makeColumn({boxFor(&DropLayersStep::layers, "layers", "Layers to drop"),
                              makeParagraph("Such as 4, 6-8, or -1 for the last.", "caption")},
                             6));
    }
};

struct RenameForm final : MemberForm<RenameStep> {
    RenameForm() {
        setLayout(makeRow(
            {boxFor(&RenameStep::from, "renameFrom", "Old prefix"), boxFor(&RenameStep::to, "renameTo", "New prefix")},
            6));
    }
};

struct DropForm final : MemberForm<DropStep> {
    DropForm() {
        setLayout(makeColumn(
            {boxFor(&DropStep::optimizerState, "dropOptimizer", "The optimizer's state"), makeSelectionRow()}, 6));
    }
};

struct MetadataForm final : MemberForm<MetadataStep> {
    MetadataForm() {
        setLayout(makeColumn({boxFor(&MetadataStep::file, "metadataFile", "config.json, or empty for the header"),
                              makeRow({boxFor(&MetadataStep::key, "metadataKey", "Key"),
                                       boxFor(&MetadataStep::value, "metadataText", "Value")},
                                      6),
                              boxFor(&MetadataStep::removes, "metadataRemoves", "Remove the key")},
                             6));
    }
};

struct MergeForm final : MemberForm<MergeStep> {
    MergeForm() {
        QPushButton* choose = makeButton("Choose…", "chooseAdapter", "compact");
        setLayout(makeRow({boxFor(&MergeStep::adapter, "adapterPath", "The adapter's folder"), choose}, 6));
        connect(choose, &QPushButton::clicked, this, [this] {
            const QPointer<QWidget> form = this; // A recipe that arrives meanwhile may remove the step.
            const QString path = askForModelFolder(window(), "Choose a LoRA adapter");
            if (form && !path.isEmpty()) {
                change<MergeStep>([&](MergeStep& step) { step.adapter = path.toStdString(); });
            }
        });
    }
};

} // namespace

StepForm* makeCastForm() {
    return new CastForm;
}

StepForm* makeNarrowForm() {
    return new NarrowForm;
}

StepForm* makeDropLayersForm() {
    return new DropLayersForm;
}

StepForm* makeRenameForm() {
    return new RenameForm;
}

StepForm* makeDropForm() {
    return new DropForm;
}

StepForm* makeMetadataForm() {
    return new MetadataForm;
}

StepForm* makeMergeForm() {
    return new MergeForm;
}

} // namespace ws
