#pragma once

#include "document/document.h"

#include <QDialog>

class QLineEdit;
class QPushButton;

namespace ws {

class NumberBox;

class Banner;
class Picker;

/// Writes the model with the recipe that the document had when the dialog opened.
class ExportDialog : public QDialog {
    Q_OBJECT

public:
    ExportDialog(const Document& document, QWidget* parent);

    /// During an export this cancels it, and the dialog stays to say how it ended.
    void reject() override;

private:
    QWidget* makeForm(const QString& suggestedPath);
    void listDevices();
    void plan();
    void browse();
    void matchPathToFormat();
    void clearMessages();
    void start(bool replace);
    void showFailure(const QString& message, bool outputExists);
    void showBusy();

    ModelPtr source_;
    Recipe recipe_;
    std::function<void(const fs::path&)> guard_;
    Worker exporter_;
    Worker deviceLister_;
    Worker planner_;

    Picker* format_;
    QLineEdit* path_;
    Picker* device_;
    NumberBox* shard_;
    QWidget* form_;
    Banner* size_;
    Banner* losses_;
    Banner* refusal_;
    Banner* error_;
    Banner* warning_;
    Banner* success_;
    Banner* loading_;
    QPushButton* copy_;
    QPushButton* replace_;
    QPushButton* close_;
    QPushButton* start_;
    bool hasMmproj_ = false; ///< In the plan that is shown
};

} // namespace ws
