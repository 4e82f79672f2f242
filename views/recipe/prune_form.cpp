#include "recipe/step_form.h"

#include "base/typed_values.h"
#include "common/widgets.h"
#include "recipe/amount_row.h"

#include <QCheckBox>
#include <QLineEdit>

namespace ws {
namespace {

class PruneForm final : public StepForm {
public:
    PruneForm() {
        global_->setObjectName("pruneGlobal");
        spread_->setObjectName("pruneSpread");
        offsets_->setObjectName("pruneOffsets");
        offsets_->setToolTip("A zeroed channel still emits its bias and its batch norm's offset");
        dimension_->setToolTip("Empty takes the outputs for channels, and the inputs for a pattern");
        auto* settings = makeRow({}, 6);
        for (const auto& [label, box] : labelled_) {
            settings->addWidget(label);
            settings->addWidget(box, 1);
        }
        setLayout(makeColumn(
            {method_, amount_, settings, makeCalibrationRows(), global_, spread_, offsets_, makeSelectionRow()}, 6));

        connect(method_, &Picker::currentIndexChanged, this, [this](int method) {
            edit([&](PruneStep& step) { step.setMethod(static_cast<PruneStep::Method>(method)); });
        });
        connect(amount_, &AmountRow::changed, this, [this](const Amount& amount, quint64 gesture) {
            change<PruneStep>([&](PruneStep& step) { step.amount = amount; }, gesture);
        });
        connect(global_, &QCheckBox::toggled, this,
                [this](bool on) { edit([&](PruneStep& step) { step.global = on; }); });
        connect(spread_, &QCheckBox::toggled, this, [this](bool on) {
            edit([&](PruneStep& step) {
                step.spreads = on;
                step.calibration = step.runsModel() ? step.calibration : CalibrationSettings();
            });
        });
        connect(offsets_, &QCheckBox::toggled, this,
                [this](bool on) { edit([&](PruneStep& step) { step.masksOffsets = on; }); });
    }

private:
    void edit(const std::function<void(PruneStep&)>& modify) { change<PruneStep>(modify); }

    /// `take` returns false for a text that it cannot use, and the box then shows the step's value again.
    QLineEdit* makeSetting(const char* name, const QString& label, bool (*take)(PruneStep&, const QString&)) {
        QLineEdit* box = makeTextBox(name, {}, [this, take](const std::string& text) {
            edit([&](PruneStep& step) {
                if (PruneStep changed = step; take(changed, QString::fromStdString(text))) {
                    step = changed;
                }
                display(step);
            });
        });
        box->setAccessibleName(label);
        labelled_.emplace_back(makeLabel(label, "muted"), box);
        return box;
    }

    void display(const Edit& edit) override {
        const auto& step = std::get<PruneStep>(edit);
        const bool isPattern = step.hasPattern();
        method_->setCurrentIndex(static_cast<int>(step.method));
        amount_->setAmount(step.amount);
        amount_->setVisible(!isPattern);
        pattern_->setText(shown(step.pattern.text()));
        dimension_->setText(step.dimension ? QString::number(*step.dimension) : "");
        dimension_->setPlaceholderText(isPattern ? "inputs" : "outputs");
        norm_->setText(QString::number(step.norm));
        seed_->setText(QString::number(step.seed));
        const std::array applies{isPattern, !step.isUnstructured() && !step.isCalibrated(),
                                 step.method == PruneStep::Method::Norm, step.isRandom()};
        for (size_t setting = 0; setting < applies.size(); ++setting) {
            labelled_[setting].first->setVisible(applies[setting]);
            labelled_[setting].second->setVisible(applies[setting]);
        }
        global_->setChecked(step.global);
        global_->setVisible(step.isUnstructured() && !step.spreads);
        spread_->setChecked(step.spreads);
        spread_->setVisible(step.canSpread());
        offsets_->setChecked(step.masksOffsets);
        offsets_->setVisible(step.takesChannels());
    }

    std::vector<std::pair<QLabel*, QLineEdit*>> labelled_;
    Picker* method_ = new Picker({"Smallest entries (L1)", "Random entries", "Weakest channels (Ln)", "Random channels",
                                  "N of every M (N:M)", "Wanda: by weight and input", "Wanda, N of every M",
                                  "SparseGPT: the rest makes up for it", "SparseGPT, N of every M"},
                                 "pruneMethod", "Pruning method");
    AmountRow* amount_ = new AmountRow("prune", "Amount to prune");
    QLineEdit* pattern_ = makeSetting("prunePattern", "Keep", [](PruneStep& step, const QString& text) {
        // A pattern out of range is taken, so that the recipe's own error explains it.
        step.pattern = {text.section(':', 0, 0).toUInt(), text.section(':', 1).toUInt()};
        return text.contains(':');
    });
    QLineEdit* dimension_ = makeSetting("pruneDimension", "Dim", [](PruneStep& step, const QString& text) {
        step.dimension = parseCount(text.toStdString());
        return step.dimension || text.isEmpty();
    });
    QLineEdit* norm_ = makeSetting("pruneNorm", "Norm", [](PruneStep& step, const QString& text) {
        const std::optional<double> norm = parseNorm(text.toStdString());
        step.norm = norm.value_or(0);
        return norm.has_value();
    });
    QLineEdit* seed_ = makeSetting("pruneSeed", "Seed", [](PruneStep& step, const QString& text) {
        const std::optional<int64_t> seed = parseCount(text.toStdString());
        step.seed = seed.value_or(0);
        return seed.has_value();
    });
    QCheckBox* global_ = new QCheckBox("Across all the tensors together");
    QCheckBox* spread_ = new QCheckBox("Less from sensitive layers");
    QCheckBox* offsets_ = new QCheckBox("Mask biases and batch norms too");
};

} // namespace

StepForm* makePruneForm() {
    return new PruneForm;
}

} // namespace ws
