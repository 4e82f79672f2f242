#pragma once

#include "document/document.h"

#include <QDialog>

namespace ws {

/// The tensors that one step touches, as the whole recipe leaves them.
class TouchedDialog : public QDialog {
public:
    /// The document has a plan.
    TouchedDialog(const Document& document, size_t step, QWidget* parent);
};

} // namespace ws
