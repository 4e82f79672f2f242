#include "common/widgets.h"

#include "base/text.h"
#include "common/theme.h"
#include "formats/stores/stores.h"

#include <QAbstractItemView>
#include <QButtonGroup>
#include <QLineEdit>
#include <QPainter>
#include <QScrollArea>
#include <QStyle>

namespace ws {
namespace {

void setUpLabel(QLabel& label, const char* kind) {
    label.setTextFormat(Qt::PlainText);
    label.setProperty("kind", kind);
}

void setUpParagraph(QLabel& label, const char* kind) {
    setUpLabel(label, kind);
    label.setWordWrap(true);
    label.setTextInteractionFlags(Qt::TextSelectableByMouse);
    label.setMinimumWidth(1); // A long path must not widen the window.
}

template <typename Layout>
Layout* makeBox(std::initializer_list<LayoutPart> parts, int spacing, QMargins margins) {
    auto* box = new Layout;
    box->setSpacing(spacing);
    box->setContentsMargins(margins);
    for (const LayoutPart& part : parts) {
        if (std::holds_alternative<QWidget*>(part)) {
            box->addWidget(std::get<QWidget*>(part));
        } else if (std::holds_alternative<QLayout*>(part)) {
            box->addLayout(std::get<QLayout*>(part));
        } else {
            box->addStretch(1);
        }
    }
    return box;
}

} // namespace

QString shown(std::string_view text) {
    return QString::fromStdString(printable(text));
}

QString shownAsTooltip(std::string_view text) {
    constexpr size_t longestLine = 140;
    return QString(text.size() <= longestLine ? "<p style='white-space:pre'>" : "<p>") + shown(text).toHtmlEscaped() +
           "</p>";
}

QString withShortPath(const QString& message) {
    constexpr qsizetype longestPath = 40;
    QString named = QString::fromStdString(withHubName(message.toStdString()));
    const qsizetype end = named.indexOf(": ");
    if (!named.startsWith('/') || end <= longestPath) {
        return named;
    }
    const std::filesystem::path path = named.left(end).toStdString();
    return QString::fromStdString(modelTitle(path.parent_path()) + "/" + path.filename().string()) + named.mid(end);
}

void setTone(QWidget& widget, const char* tone) {
    if (widget.property("tone") != tone) {
        widget.setProperty("tone", tone);
        widget.style()->unpolish(&widget);
        widget.style()->polish(&widget);
    }
}

QLabel* makeLabel(const QString& text, const char* kind) {
    auto* label = new QLabel;
    setUpLabel(*label, kind);
    label->setText(text);
    return label;
}

QLabel* makeParagraph(const QString& text, const char* kind) {
    QLabel* label = makeLabel(text, kind);
    setUpParagraph(*label, kind);
    return label;
}

QPushButton* makeButton(const QString& text, const char* name, const char* kind) {
    auto* button = new QPushButton(text);
    button->setObjectName(name);
    button->setProperty("kind", kind);
    button->setAutoDefault(false);
    button->setFocusPolicy(Qt::TabFocus);
    return button;
}

QFrame* makeFrame(const char* kind) {
    auto* frame = new QFrame;
    frame->setProperty("kind", kind);
    return frame;
}

QLineEdit* makeSearchBox(const char* name, const QString& accessibleName, const QString& placeholder) {
    auto* box = new QLineEdit;
    box->setObjectName(name);
    box->setAccessibleName(accessibleName);
    box->setPlaceholderText(placeholder);
    box->setClearButtonEnabled(true);
    return box;
}

Picker* makeCompactPicker(const QStringList& choices, const char* name, const QString& accessibleName) {
    auto* picker = new Picker(choices, name, accessibleName);
    picker->setSizeAdjustPolicy(QComboBox::AdjustToContents);
    picker->setSizePolicy(QSizePolicy::Preferred, QSizePolicy::Fixed);
    picker->setMinimumWidth(70);
    return picker;
}

QWidget* makeScrollArea(QWidget* content) {
    auto* area = new QScrollArea;
    area->setWidget(content);
    area->setWidgetResizable(true);
    area->setFrameShape(QFrame::NoFrame);
    area->setFocusPolicy(Qt::NoFocus);
    area->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    return area;
}

QHBoxLayout* makeRow(std::initializer_list<LayoutPart> parts, int spacing, QMargins margins) {
    return makeBox<QHBoxLayout>(parts, spacing, margins);
}

QVBoxLayout* makeColumn(std::initializer_list<LayoutPart> parts, int spacing, QMargins margins) {
    return makeBox<QVBoxLayout>(parts, spacing, margins);
}

QLayout* makeSwitch(std::initializer_list<QPushButton*> buttons) {
    QHBoxLayout* row = makeRow({}, 2);
    auto* group = new QButtonGroup(row);
    for (QPushButton* button : buttons) {
        button->setCheckable(true);
        group->addButton(button);
        row->addWidget(button);
    }
    (*buttons.begin())->setChecked(true);
    return row;
}

ElidedLabel::ElidedLabel(const char* kind) {
    setUpLabel(*this, kind);
    setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
}

void ElidedLabel::paintEvent(QPaintEvent* /*event*/) {
    QPainter(this).drawText(rect(), static_cast<int>(alignment()),
                            fontMetrics().elidedText(text(), Qt::ElideMiddle, width()));
}

Banner::Banner(const char* kind, const char* name) {
    setUpParagraph(*this, kind);
    setObjectName(name);
    hide();
}

void Banner::setMessage(const QString& message) {
    QStringList lines = message.split('\n');
    std::ranges::transform(lines, lines.begin(), withShortPath);
    setText(lines.join('\n'));
    setToolTip(text() != message ? "<p>" + message.toHtmlEscaped() + "</p>" : QString());
    setVisible(!message.isEmpty());
}

void Banner::setMessages(const std::vector<std::string>& messages, size_t mostShown) {
    // A message may quote a file, which must not be able to push the rest of the window away.
    constexpr qsizetype longestLine = 700;
    QStringList lines;
    for (size_t index = 0; index < std::min(messages.size(), mostShown); ++index) {
        const QString line = shown(messages[index]);
        lines.append(line.size() > longestLine ? line.left(longestLine) + "… The log has the rest." : line);
    }
    if (messages.size() > mostShown) {
        lines.append(QString("And %1 more.").arg(messages.size() - mostShown));
    }
    setMessage(lines.join('\n'));
}

Figure::Figure(const QString& caption, const char* name)
    : caption_(makeLabel(caption, "caption")), value_(makeLabel("–", "figure")) {
    value_->setObjectName(name);
    value_->setTextInteractionFlags(Qt::TextSelectableByMouse);
    setLayout(makeColumn({caption_, value_}, 1));
    setSizePolicy(QSizePolicy::Preferred, QSizePolicy::Fixed);
}

Picker::Picker(const QStringList& choices, const char* name, const QString& accessibleName) {
    addItems(choices);
    setObjectName(name);
    setAccessibleName(accessibleName);
    setMaxVisibleItems(16);
    setSizeAdjustPolicy(AdjustToMinimumContentsLengthWithIcon);
    setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Fixed);
}

void Picker::showPopup() {
    constexpr int scrollBarAndMargins = 28;
    view()->setMinimumWidth(view()->sizeHintForColumn(0) + scrollBarAndMargins);
    QComboBox::showPopup();
}

void Picker::paintEvent(QPaintEvent* event) {
    QComboBox::paintEvent(event);
    QPainter painter(this);
    painter.setRenderHint(QPainter::Antialiasing);
    painter.setPen(QPen(isEnabled() ? theme::colours().muted : theme::colours().edge, 1.5));
    painter.translate(width() - 13, height() / 2.0);
    painter.drawPolyline(QPolygonF({{-4, -2}, {0, 2}, {4, -2}}));
}

} // namespace ws
