#pragma once

// Small widgets that all pages use. A `kind` picks a look in resources/style.qss. Labels are always plain
// text, since much of what they show comes from files.

#include <QBoxLayout>
#include <QComboBox>
#include <QLabel>
#include <QPushButton>

#include <variant>

namespace ws {

/// Core text for display, with control characters escaped.
QString shown(std::string_view text);
/// The same as a tooltip, which Qt would otherwise read as HTML.
QString shownAsTooltip(std::string_view text);

/// A message that starts with a long path starts with the path's last two parts instead.
QString withShortPath(const QString& message);
/// Gives a widget another `tone` of resources/style.qss.
void setTone(QWidget& widget, const char* tone);

QLabel* makeLabel(const QString& text = {}, const char* kind = "");
QLabel* makeParagraph(const QString& text = {}, const char* kind = "muted");
QPushButton* makeButton(const QString& text, const char* name, const char* kind = "");
QFrame* makeFrame(const char* kind);
QWidget* makeScrollArea(QWidget* content);

/// Null among the parts stands for stretchable space.
using LayoutPart = std::variant<QWidget*, QLayout*, std::nullptr_t>;
QHBoxLayout* makeRow(std::initializer_list<LayoutPart> parts, int spacing = 8, QMargins margins = {});
QVBoxLayout* makeColumn(std::initializer_list<LayoutPart> parts, int spacing = 8, QMargins margins = {});

/// Joins buttons so that exactly one is checked, initially the first.
QLayout* makeSwitch(std::initializer_list<QPushButton*> buttons);

/// A one-line label that is elided in the middle when space is short.
class ElidedLabel : public QLabel {
public:
    explicit ElidedLabel(const char* kind);

protected:
    void paintEvent(QPaintEvent* event) override;
};

/// A message shown in place, and hidden while there is none. A long path at its start is left to the tooltip.
class Banner : public QLabel {
public:
    Banner(const char* kind, const char* name);

    void setMessage(const QString& message);
    void setMessages(const std::vector<std::string>& messages, size_t mostShown = 4);
};

/// A figure under its caption.
class Figure : public QWidget {
public:
    Figure(const QString& caption, const char* name);

    void setCaption(const QString& caption) { caption_->setText(caption); }
    void setValue(const QString& value) { value_->setText(value); }

private:
    QLabel* caption_;
    QLabel* value_;
};

/// A combo box that draws its own arrow, which a style sheet takes away.
class Picker : public QComboBox {
public:
    Picker(const QStringList& choices, const char* name, const QString& accessibleName);

    /// The list is as wide as its longest choice, however narrow the box.
    void showPopup() override;

protected:
    void paintEvent(QPaintEvent* event) override;
};

/// A picker that is only as wide as its choices.
Picker* makeCompactPicker(const QStringList& choices, const char* name, const QString& accessibleName);
QLineEdit* makeSearchBox(const char* name, const QString& accessibleName, const QString& placeholder);

} // namespace ws
