#pragma once

#include "document/document.h"

#include <QFrame>

class QLabel;

namespace ws {

/// What the pointer is over, and how far the background scan has come.
class StatusLine : public QFrame {
public:
    explicit StatusLine(Document& document);

    void setText(const QString& text);

private:
    QLabel* text_;
};

} // namespace ws
