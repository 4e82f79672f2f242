#include "recipe/step_form.h"

#include "common/widgets.h"
#include "study/tradeoff.h"

#include <QCheckBox>
#include <QFileDialog>
#include <QLineEdit>
#include <QPointer>
#include <QPushButton>

namespace ws {
namespace {

class QuantizeForm final : public StepForm {
public:
    QuantizeForm() {
        for (const Runtime* runtime : runtimes()) {
            if (type_->count() > 0) {
                type_->insertSeparator(type_->count());
            }
            for (const QuantizationType& type : runtime->types) {
                type_->addItem(shown(fmt::format("{}, for {}", type.label, runtime->name)), shown(type.name));
            }
        }
        type_->setMaxVisibleItems(20);
        for (const DType dtype : {DType::U8, DType::F16, DType::BF16, DType::F32}) {
            storage_->addItem("Store as " + shown(elementType(dtype).name), static_cast<int>(dtype));
        }
        storage_->setToolTip("What the packed bytes are labelled as. Training with FSDP needs the model's own type.");
        doubleQuant_->setObjectName("doubleQuant");
        ownTypes_->setToolTip("GLOB=TYPE, with commas between: *.down_proj=q8_0");
        method_->addItem("The best method that the inputs allow", "");
        method_->addItem("Round to nearest", "nearest");
        method_->addItem("Importance matrix (imatrix)", "importance");
        method_->addItem("Error feedback (GPTQ)", "feedback");
        imatrix_->setToolTip("Saved from the Quantize page, or by llama-imatrix, as GGUF or .dat");
        QPushButton* choose = makeButton("Choose…", "chooseImatrix", "compact");
        imatrixRow_->setLayout(makeRow({imatrix_, choose}, 6));
        setLayout(makeColumn({type_, about_, method_, imatrixRow_, makeCalibrationRows(),
                              makeRow({block_, storage_}, 6), doubleQuant_, makeSelectionRow(), ownTypes_, mistake_},
                             6));

        connect(type_, &Picker::activated, this, [this] {
            const QuantizationType& type = requireQuantizationType(type_->currentData().toString().toStdString());
            edit([&](QuantizeStep& step) { step = withType(step, type); });
        });
        connect(method_, &Picker::activated, this,
                [this] { takeMethod(method_->currentData().toString().toStdString()); });
        connect(choose, &QPushButton::clicked, this, [this] {
            const QPointer<QWidget> form = this; // A recipe that arrives meanwhile may remove the step.
            const QString path = QFileDialog::getOpenFileName(window(), "Choose an importance matrix");
            if (form && !path.isEmpty()) {
                takeImatrix(path.toStdString());
            }
        });
        connect(block_, &Picker::activated, this, [this] {
            const int64_t size = block_->currentData().toLongLong();
            edit([&](QuantizeStep& step) {
                const QuantizationType* type = findQuantizationType(step.type);
                const bool isUsual = type != nullptr && size == type->usualBlockSize;
                step.blockSize = isUsual ? std::nullopt : std::optional(size);
            });
        });
        connect(storage_, &Picker::activated, this, [this] {
            edit([&](QuantizeStep& step) { step.storage = static_cast<DType>(storage_->currentData().toInt()); });
        });
        connect(doubleQuant_, &QCheckBox::clicked, this,
                [this](bool isOn) { edit([&](QuantizeStep& step) { step.doubleQuant = isOn; }); });
    }

private:
    void edit(const std::function<void(QuantizeStep&)>& modify) { change<QuantizeStep>(modify); }

    void takeMethod(const std::string& name) {
        edit([&](QuantizeStep& step) {
            step.method = name.empty() ? std::nullopt : std::optional(QuantizeStep::parseMethod(name));
            if (step.chosenMethod() != QuantizeStep::Method::Importance) {
                step.imatrix.clear();
            }
            step.calibration = step.runsModel() ? step.calibration : CalibrationSettings();
        });
    }

    void takeImatrix(const std::string& path) {
        edit([&](QuantizeStep& step) {
            step.imatrix = path;
            step.calibration = path.empty() ? step.calibration : CalibrationSettings();
            if (!path.empty() && step.method != QuantizeStep::Method::Importance) {
                step.method.reset();
            }
        });
    }

    void takeOwnTypes(const std::string& text) {
        try {
            std::vector<QuantizeStep::TensorType> types;
            for (const QString& item : QString::fromStdString(text).split(',', Qt::SkipEmptyParts)) {
                types.push_back(QuantizeStep::TensorType::parse(item.trimmed().toStdString()));
            }
            mistake_->setMessage({});
            edit([&](QuantizeStep& step) { step.tensorTypes = types; });
        } catch (const UsageError& error) {
            mistake_->setMessage(shown(error.what()));
        }
    }

    void showBlockSizes(const QuantizeStep& step, const QuantizationType& type) {
        block_->clear();
        if (type.usualBlockSize == 0) {
            block_->addItem("Per channel", 0);
        }
        for (const int64_t size : type.blockSizes) {
            block_->addItem(QString("Blocks of %1").arg(size), static_cast<qlonglong>(size));
        }
        block_->setCurrentIndex(block_->findData(static_cast<qlonglong>(step.blockSize.value_or(type.usualBlockSize))));
        block_->setVisible(!type.blockSizes.empty());
    }

    void display(const Edit& edit) override {
        const auto& step = std::get<QuantizeStep>(edit);
        type_->setCurrentIndex(type_->findData(shown(step.type)));
        // A step that is switched off may come from a file with any type.
        const QuantizationType* type = findQuantizationType(step.type);
        if (type == nullptr) {
            return;
        }
        about_->setMessage(shown(type->about));
        method_->setCurrentIndex(step.method ? method_->findData(shown(QuantizeStep::nameOf(*step.method))) : 0);
        imatrix_->setText(QString::fromStdString(step.imatrix));
        imatrixRow_->setVisible(runtimeOf(*type).needsGguf);
        showBlockSizes(step, *type);
        storage_->setCurrentIndex(storage_->findData(static_cast<int>(step.storage)));
        storage_->setVisible(type->isBnb4());
        doubleQuant_->setChecked(step.doubleQuant);
        doubleQuant_->setVisible(type->isBnb4());
        QStringList own;
        for (const QuantizeStep::TensorType& each : step.tensorTypes) {
            own.append(QString::fromStdString(each.glob + "=" + each.type));
        }
        ownTypes_->setText(own.join(", "));
        ownTypes_->setVisible(!runtimeOf(*type).tensorTypes().empty());
        mistake_->setMessage({});
    }

    Picker* type_ = new Picker({}, "quantizeType", "Type to quantize to");
    Banner* about_ = new Banner("caption", "quantizeAbout");
    Picker* method_ = new Picker({}, "quantizeMethod", "How codes are chosen");
    QLineEdit* imatrix_ =
        makeTextBox("imatrix", "Importance matrix", [this](const std::string& path) { takeImatrix(path); });
    QWidget* imatrixRow_ = new QWidget;
    Picker* block_ = new Picker({}, "quantizeBlock", "How many values share a scale");
    Picker* storage_ = new Picker({}, "quantizeStorage", "Storage type");
    QCheckBox* doubleQuant_ = new QCheckBox("Double quantization");
    QLineEdit* ownTypes_ =
        makeTextBox("tensorTypes", "Overrides: GLOB=TYPE", [this](const std::string& text) { takeOwnTypes(text); });
    Banner* mistake_ = new Banner("error", "tensorTypesError");
};

} // namespace

StepForm* makeQuantizeForm() {
    return new QuantizeForm;
}

} // namespace ws
