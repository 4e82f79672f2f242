#pragma once

#include <QDialog>

namespace ws {

/// Shows the README and the pages under docs/ that were installed with the program.
class ManualDialog : public QDialog {
public:
    explicit ManualDialog(QWidget* parent);
};

} // namespace ws
