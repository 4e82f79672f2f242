#pragma once

#include "document/document.h"

#include <QWidget>

class QPushButton;

namespace ws {

class Banner;

/// Writes the model's importance matrix, on what the recipe's quantization step calibrates on. The widget shows the
/// progress and the result, and takes no room before then.
class ImportanceSaver : public QWidget {
public:
    explicit ImportanceSaver(Document& document);

    /// It starts and stops the work, and is for the owner to place.
    QPushButton* button() const { return button_; }
    bool isSettled() const { return !worker_.isBusy(); }

private:
    void start();

    Document& document_;
    Worker worker_;
    QPushButton* button_;
    Banner* result_;
};

} // namespace ws
