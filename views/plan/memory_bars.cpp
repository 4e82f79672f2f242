#include "plan/memory_bars.h"

#include "common/theme.h"

#include <QPainter>
#include <QPainterPath>

namespace ws {
namespace {

constexpr int lineHeight = 22;

struct Spacing {
    int above;
    int bar;
    int below;

    int pitch() const { return lineHeight + above + bar + below; }
};

/// Bars without a verdict are only for comparison, and are drawn smaller.
Spacing spacingOf(const std::vector<MemoryBars::Bar>& bars) {
    return !bars.empty() && bars.front().tone == MemoryBars::Tone::Plain ? Spacing{0, 10, 10} : Spacing{4, 20, 16};
}

/// The text's colour and its background.
std::pair<QColor, QColor> coloursOf(MemoryBars::Tone tone) {
    const theme::Colours& colours = theme::colours();
    return std::array{std::pair{colours.text, QColor(Qt::transparent)},
                      std::pair{colours.success, colours.successGround},
                      std::pair{colours.warning, colours.warningGround},
                      std::pair{colours.error, colours.errorGround}}[static_cast<size_t>(tone)];
}

void drawCaption(QPainter& painter, const MemoryBars::Bar& bar, QRect line) {
    const QFont plain = painter.font();
    QFont strong = plain;
    strong.setWeight(QFont::DemiBold);
    painter.setFont(strong);
    const auto [ink, ground] = coloursOf(bar.tone);
    const int padding = bar.tone == MemoryBars::Tone::Plain ? 2 : 20;
    QRect pill = line;
    pill.setLeft(line.right() - painter.fontMetrics().horizontalAdvance(bar.verdict) - padding);
    painter.setPen(Qt::NoPen);
    painter.setBrush(ground);
    painter.drawRoundedRect(pill, lineHeight / 2.0, lineHeight / 2.0);
    painter.setPen(ink);
    painter.drawText(pill, Qt::AlignCenter, bar.verdict);
    line.setRight(pill.left() - 10);
    const auto write = [&](const QString& text, const QColor& colour) {
        const QString fitting = painter.fontMetrics().elidedText(text, Qt::ElideRight, line.width());
        painter.setPen(colour);
        painter.drawText(line, Qt::AlignVCenter, fitting);
        line.setLeft(line.left() + painter.fontMetrics().horizontalAdvance(fitting) + 12);
    };
    write(bar.title, theme::colours().text);
    painter.setFont(plain);
    write(bar.detail, theme::colours().muted);
}

void drawStack(QPainter& painter, const MemoryBars::Bar& bar, const QRectF& track) {
    const theme::Colours& colours = theme::colours();
    const double pixelsAByte =
        track.width() / static_cast<double>(std::max({bar.capacity, bar.use.total(), int64_t{1}}));
    QPainterPath outline;
    outline.addRoundedRect(track, 5, 5);
    const auto fill = [&](double from, double to, const QBrush& brush) {
        QPainterPath span;
        span.addRect(QRectF(QPointF(from, track.top() - 1), QPointF(to, track.bottom() + 1)));
        painter.fillPath(outline.intersected(span), brush);
    };
    painter.fillPath(outline, colours.line);
    double left = track.left();
    for (size_t part = 0; part < memoryParts.size(); ++part) {
        if (const int64_t bytes = bar.use.*memoryParts[part].bytes; bytes > 0) {
            // A minimum width keeps a small part visible in the bar of a large device.
            const double right = left + std::max(2.0, static_cast<double>(bytes) * pixelsAByte);
            fill(left, right, memoryColour(part));
            left = right;
        }
    }
    if (bar.use.total() > bar.capacity) {
        const double limit = track.left() + static_cast<double>(bar.capacity) * pixelsAByte;
        QColor veil = colours.panel;
        veil.setAlpha(140);
        fill(limit, track.right(), veil);
        fill(limit, track.right(), QBrush(colours.error, Qt::BDiagPattern));
        painter.fillRect(QRectF(limit - 1, track.top() - 3, 2, track.height() + 6), colours.text);
    }
}

} // namespace

QColor memoryColour(size_t part) {
    // Red and green are left to the verdicts.
    return theme::series(std::array<size_t, memoryParts.size()>{0, 1, 6, 4, 5, 7}[part]);
}

MemoryBars::MemoryBars(const char* name, const QString& accessibleName) {
    setObjectName(name);
    setAccessibleName(accessibleName);
    connect(theme::notifier(), &theme::Notifier::changed, this, qOverload<>(&QWidget::update));
}

void MemoryBars::setBars(std::vector<Bar> bars) {
    bars_ = std::move(bars);
    QStringList lines;
    for (const Bar& bar : bars_) {
        lines.append(QStringList{bar.title, bar.verdict, bar.detail}.join(", "));
    }
    setAccessibleDescription(lines.join('\n'));
    const Spacing spacing = spacingOf(bars_);
    setFixedHeight(std::max(0, static_cast<int>(bars_.size()) * spacing.pitch() - spacing.below + 4));
    update();
}

void MemoryBars::paintEvent(QPaintEvent* /*event*/) {
    QPainter painter(this);
    painter.setRenderHint(QPainter::Antialiasing);
    const Spacing spacing = spacingOf(bars_);
    int top = 0;
    for (const Bar& bar : bars_) {
        drawCaption(painter, bar, {0, top, width(), lineHeight});
        drawStack(painter, bar, QRect(0, top + lineHeight + spacing.above, width(), spacing.bar));
        top += spacing.pitch();
    }
}

MemorySwatch::MemorySwatch(size_t part) : part_(part) {
    setFixedSize(10, 10);
}

void MemorySwatch::paintEvent(QPaintEvent* /*event*/) {
    QPainter painter(this);
    painter.setRenderHint(QPainter::Antialiasing);
    painter.setPen(Qt::NoPen);
    painter.setBrush(memoryColour(part_));
    painter.drawRoundedRect(rect(), 3, 3);
}

} // namespace ws
