#include "common/theme.h"

#include "common/colour_map.h"
#include "common/settings.h"

#include <QAbstractSpinBox>
#include <QApplication>
#include <QComboBox>
#include <QFile>
#include <QPainter>
#include <QProxyStyle>
#include <QSlider>
#include <QStyleOption>
#include <QWidget>

#include <array>

namespace ws::theme {
namespace {

constexpr QColor rgb(QRgb value) {
    return {qRed(value), qGreen(value), qBlue(value)};
}

constexpr Colours darkColours{rgb(0x121419), rgb(0x191C23), rgb(0x21252E), rgb(0x2C313C), rgb(0x484F5F),
                              rgb(0x98A1B3), rgb(0xE6E9EF), rgb(0x6EA8FE), rgb(0x2A4470), rgb(0xFFB4AB),
                              rgb(0x3B2023), rgb(0xF2CF87), rgb(0x352D1C), rgb(0x9FE0B5), rgb(0x1B3226)};
constexpr Colours lightColours{rgb(0xFFFFFF), rgb(0xF3F4F7), rgb(0xFCFCFD), rgb(0xDDE0E7), rgb(0xB0B7C4),
                               rgb(0x5A6375), rgb(0x191D26), rgb(0x2565D6), rgb(0xCFE0FC), rgb(0xB3261E),
                               rgb(0xFDECEA), rgb(0x805500), rgb(0xFFF3D6), rgb(0x176B3A), rgb(0xE2F5E9)};

bool usesDark = true;

/// Fusion, with check boxes that show on a dark palette.
class Style final : public QProxyStyle {
public:
    Style() : QProxyStyle("Fusion") {}

    using QProxyStyle::polish;
    void polish(QWidget* widget) override {
        QProxyStyle::polish(widget);
        if (qobject_cast<QComboBox*>(widget) != nullptr || qobject_cast<QAbstractSpinBox*>(widget) != nullptr ||
            qobject_cast<QSlider*>(widget) != nullptr) {
            widget->setFocusPolicy(widget->focusPolicy() == Qt::WheelFocus ? Qt::StrongFocus : widget->focusPolicy());
            widget->installEventFilter(this);
        }
    }

    /// Scrolling a panel must not edit the controls that pass under the pointer. A drop-down keeps the focus after a
    /// choice, so it never takes the wheel.
    bool eventFilter(QObject* watched, QEvent* event) override {
        if (event->type() == QEvent::Wheel &&
            (watched != QApplication::focusWidget() || qobject_cast<QComboBox*>(watched) != nullptr)) {
            event->ignore();
            return true;
        }
        return QProxyStyle::eventFilter(watched, event);
    }

    void drawPrimitive(PrimitiveElement element, const QStyleOption* option, QPainter* painter,
                       const QWidget* widget) const override {
        if (element != PE_IndicatorCheckBox && element != PE_IndicatorItemViewItemCheck) {
            QProxyStyle::drawPrimitive(element, option, painter, widget);
            return;
        }
        const bool checked = option->state.testFlag(State_On);
        const QRectF box = QRectF(option->rect).adjusted(0.5, 0.5, -0.5, -0.5);
        const auto at = [&](double x, double y) { return box.topLeft() + QPointF(x * box.width(), y * box.height()); };
        painter->save();
        painter->setRenderHint(QPainter::Antialiasing);
        painter->setPen(checked ? colours().accent : colours().muted);
        painter->setBrush(checked ? colours().accent : colours().window);
        painter->drawRoundedRect(box, 3, 3);
        if (checked) {
            painter->setPen(QPen(colours().window, 2, Qt::SolidLine, Qt::RoundCap));
            painter->drawPolyline(QPolygonF({at(0.25, 0.52), at(0.43, 0.7), at(0.76, 0.32)}));
        } else if (option->state.testFlag(State_NoChange)) {
            painter->fillRect(QRectF(at(0.25, 0.42), at(0.75, 0.58)), colours().accent);
        }
        painter->restore();
    }

    /// Qt's own comes from a search of the icon themes, and suits only one palette.
    QIcon standardIcon(StandardPixmap icon, const QStyleOption* option, const QWidget* widget) const override {
        if (icon != SP_LineEditClearButton) {
            return QProxyStyle::standardIcon(icon, option, widget);
        }
        QPixmap cross(32, 32);
        cross.fill(Qt::transparent);
        QPainter painter(&cross);
        painter.setRenderHint(QPainter::Antialiasing);
        painter.setPen(QPen(rgb(0x808899), 3, Qt::SolidLine, Qt::RoundCap));
        painter.drawLine(9, 9, 23, 23);
        painter.drawLine(9, 23, 23, 9);
        painter.end();
        return cross;
    }
};

QString styleSheet() {
    QFile file(":/style.qss");
    QString sheet = file.open(QIODevice::ReadOnly) ? QString::fromUtf8(file.readAll()) : QString();
    const Colours& now = colours();
    // A name that is a prefix of another is listed after it, so that the longer is replaced first.
    for (const auto& [name, colour] : {std::pair{"@window", now.window},
                                       {"@panel", now.panel},
                                       {"@raised", now.raised},
                                       {"@line", now.line},
                                       {"@edge", now.edge},
                                       {"@muted", now.muted},
                                       {"@text", now.text},
                                       {"@accent", now.accent},
                                       {"@selection", now.selection},
                                       {"@errorGround", now.errorGround},
                                       {"@error", now.error},
                                       {"@warningGround", now.warningGround},
                                       {"@warning", now.warning},
                                       {"@successGround", now.successGround},
                                       {"@success", now.success}}) {
        sheet.replace(name, colour.name());
    }
    return sheet;
}

void paintApplication() {
    const Colours& now = colours();
    QPalette palette(now.text, now.raised, now.edge, now.window, now.line, now.text, now.text, now.panel, now.window);
    palette.setColor(QPalette::Highlight, now.selection);
    palette.setColor(QPalette::HighlightedText, now.text);
    palette.setColor(QPalette::PlaceholderText, now.muted);
    palette.setColor(QPalette::Link, now.accent);
    palette.setColor(QPalette::AlternateBase, now.raised);
    for (const auto role : {QPalette::WindowText, QPalette::Text, QPalette::ButtonText}) {
        palette.setColor(QPalette::Disabled, role, now.edge);
    }
    QApplication::setPalette(palette);
}

} // namespace

const Colours& colours() {
    return usesDark ? darkColours : lightColours;
}

QColor series(size_t index) {
    constexpr std::array<QRgb, seriesCount> onDark{0x6EA8FE, 0xF5A65B, 0x5FCF9B, 0xF07F8C, 0xB69CF7,
                                                   0xE3D266, 0x5CCFE0, 0xEE94D4, 0xA3C96A, 0xC9A68B};
    constexpr std::array<QRgb, seriesCount> onLight{0x3F7FE4, 0xE8862A, 0x23A06B, 0xD9485C, 0x8A66DE,
                                                    0xB59E14, 0x189FB5, 0xCC56A8, 0x6E9B2C, 0x9A7153};
    return rgb((usesDark ? onDark : onLight)[index % seriesCount]);
}

void apply() {
    usesDark = settings::prefersDark();
    QApplication::setStyle(new Style);
    QFont font = QApplication::font();
    font.setFamilies({"Inter", font.family()});
    font.setPixelSize(13);
    // Shaping is most of the cost of a table, and Inter's would draw the "x" or "->" of a name as another sign.
    font.setStyleStrategy(QFont::PreferNoShaping);
    QApplication::setFont(font);
    QApplication::setWindowIcon(logo(64));
    paintApplication();
}

void applyStyleSheet(QWidget& window) {
    window.setStyleSheet(styleSheet());
    QObject::connect(notifier(), &Notifier::changed, &window, [&window] { window.setStyleSheet(styleSheet()); });
}

bool isDark() {
    return usesDark;
}

void setDark(bool dark) {
    if (std::exchange(usesDark, dark) != dark) {
        settings::setPrefersDark(dark);
        paintApplication();
        Q_EMIT notifier()->changed();
    }
}

Notifier* notifier() {
    static Notifier one;
    return &one;
}

QPixmap logo(int size) {
    constexpr std::array<double, 9> weights{0.9, 0.3, -0.55, 0.35, -0.9, -0.3, -0.5, 0.15, 0.7};
    const double ratio = qApp->devicePixelRatio();
    QPixmap pixmap(QSize(size, size) * ratio);
    pixmap.setDevicePixelRatio(ratio);
    pixmap.fill(Qt::transparent);
    QPainter painter(&pixmap);
    painter.setRenderHint(QPainter::Antialiasing);
    painter.setPen(Qt::NoPen);
    painter.scale(size / 3.0, size / 3.0);
    for (size_t row = 0; row < 3; ++row) {
        for (size_t column = 0; column < 3; ++column) {
            painter.setBrush(QColor(divergingColour(weights[3 * row + column])));
            painter.drawRoundedRect(
                QRectF(static_cast<double>(column) + 0.07, static_cast<double>(row) + 0.07, 0.86, 0.86), 0.2, 0.2);
        }
    }
    return pixmap;
}

} // namespace ws::theme
