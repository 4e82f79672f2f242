#include "recipe/step_form.h"

#include "base/limits.h"
#include "common/number_box.h"
#include "common/widgets.h"

#include <QCheckBox>
#include <QLineEdit>
#include <QStandardItemModel>

namespace ws {
namespace {

class PadForm final : public StepForm {
public:
    PadForm() {
        setUpNumberBox(*dimension_, "padDimension", "Dimension");
        dimension_->setRange(-static_cast<int>(limits::rank), limits::rank);
        setUpNumberBox(*size_, "padSize", "Size");
        size_->setRange(1, INT_MAX);
        first_->setObjectName("padFirst");
        for (const auto& [box, name, meaning, member] :
             {std::tuple{block_, "padBlock", "The quantization block size to check the shapes against",
                         &PadStep::blockSize},
              {parallel_, "padParallel", "The tensor-parallel degree to check the shapes against",
               &PadStep::tensorParallel}}) {
            setUpNumberBox(*box, name, meaning);
            box->setToolTip(meaning);
            box->setRange(0, INT_MAX);
            box->setSpecialValueText("none");
            box->setFixedWidth(58);
            connect(box, &QSpinBox::valueChanged, this,
                    [this, field = member](int size) { edit([&](PadStep& step) { step.*field = size; }); });
        }
        value_->setObjectName("padValue");
        value_->setAccessibleName("Value to pad with");
        value_->setAlignment(Qt::AlignRight);
        value_->setFixedWidth(size_->maximumWidth());
        setLayout(makeColumn(
            {makeRow({subject_, dimension_}, 6), makeRow({goal_, size_}, 6), makeRow({fill_, value_}, 6), first_,
             makeRow({makeLabel("Check block", "muted"), block_, makeLabel("TP", "muted"), parallel_, nullptr}, 6),
             selection_},
            6));

        connect(subject_, &Picker::currentIndexChanged, this, [this](int subject) {
            // Padding a dimension and padding the vocabulary allow different options, so each starts from its own
            // defaults.
            edit([&](PadStep& step) {
                step = subject == Vocabulary     ? PadStep()
                       : subject == AnyDimension ? PadStep{.dimension = 0}
                                                 : choices_.ofNested.value_or(step);
            });
        });
        connect(dimension_, &QSpinBox::valueChanged, this,
                [this](int dimension) { edit([&](PadStep& step) { step.dimension = dimension; }); });
        connect(goal_, &Picker::activated, this,
                [this](int goal) { edit([&](PadStep& step) { step.goal = static_cast<PadStep::Goal>(goal); }); });
        connect(size_, &QSpinBox::valueChanged, this,
                [this](int size) { edit([&](PadStep& step) { step.size = size; }); });
        connect(first_, &QCheckBox::toggled, this,
                [this](bool first) { edit([&](PadStep& step) { step.first = first; }); });
        connect(fill_, &Picker::currentIndexChanged, this, [this](int fill) {
            edit([&](PadStep& step) { step.value = fill == 1 ? std::nullopt : std::optional(0.0); });
        });
        connect(value_, &QLineEdit::editingFinished, this, &PadForm::takeValue);
    }

    void offerPadding(const PadChoices& choices) override {
        choices_ = choices;
        const auto& rows = *qobject_cast<QStandardItemModel*>(subject_->model());
        rows.item(Vocabulary)->setEnabled(choices.hasVocabulary);
        rows.item(NestedTensors)->setEnabled(choices.ofNested.has_value());
    }

private:
    enum Subject : uint8_t { Vocabulary, AnyDimension, NestedTensors };

    void edit(const std::function<void(PadStep&)>& modify) { change<PadStep>(modify); }

    void takeValue() {
        if (value_->isModified()) {
            const std::optional<double> value = parseNumber(value_->text().toStdString());
            // Text that is not a number leaves the step unchanged, and the box shows its value again.
            edit([&](PadStep& step) {
                step.value = value.value_or(step.constant());
                showValue(step.constant());
            });
        }
    }

    void showValue(double value) { value_->setText(QString::number(value, 'g', QLocale::FloatingPointShortest)); }

    void display(const Edit& edit) override {
        const auto& step = std::get<PadStep>(edit);
        const bool isDimension = step.dimension.has_value();
        subject_->setCurrentIndex(step.densifiesNested ? NestedTensors : isDimension ? AnyDimension : Vocabulary);
        dimension_->setValue(static_cast<int>(step.dimension.value_or(0)));
        const QStringList goals{"To a length of", "To a multiple of", "To the longest"};
        if (goal_->count() != (isDimension ? 3 : 2)) {
            goal_->clear();
            goal_->addItems(goals.first(isDimension ? 3 : 2));
        }
        goal_->setCurrentIndex(static_cast<int>(step.goal));
        size_->setValue(static_cast<int>(std::min<int64_t>(step.size, INT_MAX)));
        fill_->setCurrentIndex(step.takesMean() ? 1 : 0);
        fill_->setEnabled(!isDimension);
        showValue(step.constant());
        first_->setChecked(step.first);
        block_->setValue(static_cast<int>(std::min<int64_t>(step.blockSize, INT_MAX)));
        parallel_->setValue(static_cast<int>(std::min<int64_t>(step.tensorParallel, INT_MAX)));
        size_->setVisible(step.goal != PadStep::Goal::Longest);
        value_->setVisible(!step.takesMean());
        for (QWidget* control : std::initializer_list<QWidget*>{dimension_, first_, selection_}) {
            control->setVisible(isDimension);
        }
        first_->setEnabled(!step.densifiesNested || step.first);
        dimension_->setToolTip(step.densifiesNested ? "Of the dense tensor, whose dimension 0 is the batch" : "");
    }

    PadChoices choices_;
    Picker* subject_ = new Picker({"The vocabulary", "Dimension", "Nested, dimension"}, "padSubject", "What to pad");
    QSpinBox* dimension_ = new NumberBox;
    Picker* goal_ = new Picker({}, "padGoal", "How far to pad");
    QSpinBox* size_ = new NumberBox;
    Picker* fill_ = new Picker({"With the value", "With mean rows"}, "padFill", "What to pad with");
    QLineEdit* value_ = new QLineEdit;
    QCheckBox* first_ = new QCheckBox("Before the data");
    QSpinBox* block_ = new NumberBox;
    QSpinBox* parallel_ = new NumberBox;
    QWidget* selection_ = makeSelectionRow();
};

} // namespace

StepForm* makePadForm() {
    return new PadForm;
}

} // namespace ws
