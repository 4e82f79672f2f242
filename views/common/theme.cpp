#include "common/theme.h"

#include "common/colour_map.h"

#include <QApplication>
#include <QFile>
#include <QPainter>
#include <QProxyStyle>
#include <QStyleOption>

#include <array>

namespace ws::theme {
namespace {

/// Fusion's check boxes all but vanish on a dark palette.
class Style final : public QProxyStyle {
public:
    Style() : QProxyStyle("Fusion") {}

    void drawPrimitive(PrimitiveElement element, const QStyleOption* option, QPainter* painter,
                       const QWidget* widget) const override {
        if (element != PE_IndicatorCheckBox) {
            QProxyStyle::drawPrimitive(element, option, painter, widget);
            return;
        }
        const bool checked = option->state.testFlag(State_On);
        const QRectF box = QRectF(option->rect).adjusted(0.5, 0.5, -0.5, -0.5);
        const auto at = [&](double x, double y) { return box.topLeft() + QPointF(x * box.width(), y * box.height()); };
        painter->save();
        painter->setRenderHint(QPainter::Antialiasing);
        painter->setPen(checked ? accent : muted);
        painter->setBrush(checked ? accent : window);
        painter->drawRoundedRect(box, 3, 3);
        if (checked) {
            painter->setPen(QPen(window, 2, Qt::SolidLine, Qt::RoundCap));
            painter->drawPolyline(QPolygonF({at(0.25, 0.52), at(0.43, 0.7), at(0.76, 0.32)}));
        }
        painter->restore();
    }
};

QString styleSheet() {
    QFile file(":/style.qss");
    QString sheet = file.open(QIODevice::ReadOnly) ? QString::fromUtf8(file.readAll()) : QString();
    for (const auto& [name, colour] : {std::pair{"@window", window},
                                       {"@panel", panel},
                                       {"@raised", raised},
                                       {"@line", line},
                                       {"@edge", edge},
                                       {"@muted", muted},
                                       {"@text", text},
                                       {"@accent", accent}}) {
        sheet.replace(name, colour.name());
    }
    return sheet;
}

} // namespace

void apply(QApplication& application) {
    QApplication::setStyle(new Style);
    QPalette palette(text, raised, edge, window, line, text, text, panel, window);
    palette.setColor(QPalette::Highlight, QColor(0x2A, 0x44, 0x70));
    palette.setColor(QPalette::HighlightedText, text);
    palette.setColor(QPalette::PlaceholderText, muted);
    palette.setColor(QPalette::AlternateBase, raised);
    for (const auto role : {QPalette::WindowText, QPalette::Text, QPalette::ButtonText}) {
        palette.setColor(QPalette::Disabled, role, edge);
    }
    QApplication::setPalette(palette);
    QFont font = QApplication::font();
    font.setFamilies({"Inter", font.family()});
    font.setPixelSize(13);
    QApplication::setFont(font);
    QApplication::setWindowIcon(logo(64));
    application.setStyleSheet(styleSheet());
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
