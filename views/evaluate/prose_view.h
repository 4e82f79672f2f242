#pragma once

#include "common/offers.h"

#include <QTextEdit>

namespace ws {

/// Running text to read, with coloured parts. It is written as plain text, and never parsed.
class ProseView : public QTextEdit, public OffersText {
public:
    ProseView(const char* name, const QString& accessibleName);

    /// Replaces the text, and stays where it was scrolled to.
    void rewrite(const std::function<void(QTextCursor&)>& write);
    /// The selection, or else all.
    void copy() override;

    /// `colour` blended with the view's background. Translucent backgrounds would show a line where two overlap.
    static QColor tint(const QColor& colour, double strength);
};

} // namespace ws
