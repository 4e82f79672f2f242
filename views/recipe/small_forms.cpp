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

    QLineEdit* multipleBox(const char* name, const QString& placeholder) {
        QLineEdit* box = makeTextBox(name, placeholder, [this](const std::string& text) {
            change<Kind>([&](Kind& step) { step.multiple = text.empty() ? 1 : parseSize(text).value_or(0); });
        });
        displays_.push_back(
            [box](const Kind& step) { box->setText(step.multiple == 1 ? "" : QString::number(step.multiple)); });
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

class NarrowForm final : public MemberForm<NarrowStep> {
public:
    NarrowForm() {
        auto* amount = new AmountRow("narrow", "How much to remove");
        auto* byWeights = new QCheckBox("Rank by the weights alone");
        byWeights->setObjectName("narrowByWeights");
        byWeights->setToolTip("Without running the model, for one that will be trained again");
        QCheckBox* repairs = boxFor(&NarrowStep::repairs, "narrowRepairs", "Repair the weights that stay");
        QLineEdit* multiple = multipleBox("narrowMultiple", "Round widths to a multiple, such as 256");
        QPushButton* forget = makeButton({}, "narrowForget", "link");
        setLayout(makeColumn({method_, amount, makeCalibrationRows(), multiple, repairs, byWeights, forget}, 6));
        connect(method_, &Picker::activated, this, [this] {
            change<NarrowStep>([&](NarrowStep& step) {
                step.setMethod(static_cast<NarrowStep::Method>(method_->currentData().toInt()));
            });
        });
        connect(amount, &AmountRow::changed, this, [this](const Amount& chosen, quint64 gesture) {
            change<NarrowStep>([&](NarrowStep& step) { step.amount = chosen; }, gesture);
        });
        connect(byWeights, &QCheckBox::clicked, this, [this](bool on) {
            change<NarrowStep>([&](NarrowStep& step) {
                step.calibration = {};
                step.byWeights = on;
            });
        });
        connect(forget, &QPushButton::clicked, this,
                [this] { change<NarrowStep>([](NarrowStep& step) { step.kept = step.removed = {}; }); });
        displays_.emplace_back([=, this](const NarrowStep& step) {
            const size_t byHand = step.kept.size() + step.removed.size();
            method_->setCurrentIndex(method_->findData(static_cast<int>(step.method)));
            amount->setAmount(step.amount);
            byWeights->setChecked(step.byWeights);
            repairs->setVisible(!step.byWeights && step.method != NarrowStep::Method::Experts);
            multiple->setVisible(step.method == NarrowStep::Method::Mlp || step.method == NarrowStep::Method::Channels);
            forget->setText(QString("Forget the %1 chosen by hand").arg(byHand));
            forget->setVisible(byHand > 0);
        });
    }

    void offerMethods(const std::vector<NarrowStep::Method>& methods) override {
        if (std::exchange(offered_, methods) != methods) {
            method_->clear();
            for (const NarrowStep::Method method : methods) {
                method_->addItem(NarrowStep::methodLabels.at(static_cast<size_t>(method)), static_cast<int>(method));
            }
        }
    }

private:
    Picker* method_ = new Picker({}, "narrowMethod", "What to remove");
    std::vector<NarrowStep::Method> offered_;
};

struct TrimVocabularyForm final : MemberForm<TrimVocabularyStep> {
    TrimVocabularyForm() {
        setLayout(
            makeColumn({boxFor(&TrimVocabularyStep::text, "trimText", "The path of a text"),
                        multipleBox("trimMultiple", "Round up to a multiple, such as 64"),
                        makeParagraph("Keeps the tokens of that text, and those that spell any other.", "caption")},
                       6));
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

StepForm* makeTrimVocabularyForm() {
    return new TrimVocabularyForm;
}

StepForm* makeMergeForm() {
    return new MergeForm;
}

} // namespace ws
