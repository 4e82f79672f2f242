#include "evaluate/prose_view.h"

#include "common/theme.h"

#include <QClipboard>
#include <QGuiApplication>
#include <QScrollBar>
#include <QTextDocumentFragment>

#include <cmath>

namespace ws {

ProseView::ProseView(const char* name, const QString& accessibleName) {
    setObjectName(name);
    setAccessibleName(accessibleName);
    setProperty("kind", "prose");
    setReadOnly(true);
    setUndoRedoEnabled(false);
    setTextInteractionFlags(Qt::TextSelectableByMouse | Qt::TextSelectableByKeyboard);
    setTabChangesFocus(true);
    setContextMenuPolicy(Qt::NoContextMenu); // The page's menu is shown instead.
    setMinimumHeight(60);
    document()->setDocumentMargin(0);
}

void ProseView::rewrite(const std::function<void(QTextCursor&)>& write) {
    const int scrolled = verticalScrollBar()->value();
    const QSignalBlocker quiet(this);
    clear();
    QTextCursor cursor(document());
    cursor.beginEditBlock();
    QTextBlockFormat spacing;
    spacing.setLineHeight(5, QTextBlockFormat::LineDistanceHeight);
    cursor.setBlockFormat(spacing);
    write(cursor);
    cursor.endEditBlock();
    moveCursor(QTextCursor::Start);
    verticalScrollBar()->setValue(scrolled);
}

void ProseView::copy() {
    QString text = textCursor().hasSelection() ? textCursor().selection().toPlainText() : toPlainText();
    QGuiApplication::clipboard()->setText(text.replace("↵\n", "\n"));
}

QColor ProseView::tint(const QColor& colour, double strength) {
    const QColor ground = theme::colours().panel;
    const auto mix = [&](int from, int to) { return qRound(std::lerp(from, to, strength)); };
    return {mix(ground.red(), colour.red()), mix(ground.green(), colour.green()), mix(ground.blue(), colour.blue())};
}

} // namespace ws
