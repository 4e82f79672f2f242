#pragma once

#include "document/document.h"

#include <QDialog>

class QTreeWidget;

namespace ws {

/// The parameters by role, type and module.
class BreakdownDialog : public QDialog {
    Q_OBJECT

public:
    BreakdownDialog(const Document& document, QWidget* parent);

private:
    void count(Grouping grouping);

    ListingPtr counted_;
    Worker counter_;
    QTreeWidget* table_;
};

} // namespace ws
