#pragma once

#include "memory/fit.h"

#include <QFrame>

class QCheckBox;
class QLabel;
class QLineEdit;
class QPushButton;
class QSlider;

namespace ws {

class NumberBox;

class Picker;

/// The controls that say what a memory plan is for.
class PlanForm : public QFrame {
    Q_OBJECT

public:
    PlanForm();

    MemoryRequest request() const;
    std::optional<MemoryDevice> supposedGpu() const;
    /// Shows the plan's defaults for what the user has not set, and the degrees that work.
    void showDefaults(const MemoryPlan& plan);

Q_SIGNALS:
    void changed();

private:
    NumberBox* makeNumberBox(const char* name, const QString& accessibleName, int least, int most);
    Picker* makePicker(const QStringList& choices, const char* name, const QString& accessibleName);
    void makeControls();
    void setContext(int64_t tokens);
    void chooseContext(int64_t tokens);
    void showGroups();

    std::optional<int64_t> chosenContext_;
    QPushButton* run_ = nullptr;
    QPushButton* lora_ = nullptr;
    NumberBox* context_ = nullptr;
    QSlider* contextSlider_ = nullptr;
    NumberBox* batch_ = nullptr;
    Picker* cacheType_ = nullptr;
    Picker* optimizer_ = nullptr;
    Picker* precision_ = nullptr;
    QCheckBox* checkpoints_ = nullptr;
    Picker* attention_ = nullptr;
    NumberBox* dataDegree_ = nullptr;
    Picker* sharding_ = nullptr;
    NumberBox* rank_ = nullptr;
    QLineEdit* targets_ = nullptr;
    NumberBox* tensorDegree_ = nullptr;
    NumberBox* pipelineDegree_ = nullptr;
    QLabel* tensorHint_ = nullptr;
    QLabel* pipelineHint_ = nullptr;
    NumberBox* gibibytes_ = nullptr;
    QWidget* batchGroup_ = nullptr;
    QWidget* dataRows_ = nullptr;
    QWidget* cacheRow_ = nullptr;
    QWidget* trainingGroup_ = nullptr;
    QWidget* loraGroup_ = nullptr;
};

} // namespace ws
