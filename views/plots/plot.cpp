#include "plots/plot.h"

#include "common/theme.h"
#include "common/widgets.h"

#include <QBuffer>
#include <QPdfWriter>
#include <qcustomplot.h>

namespace ws {
namespace {

template <typename Ticker>
class CountTicker final : public Ticker {
public:
    explicit CountTicker(bool isWhole) : isWhole_(isWhole) {}

private:
    double getTickStep(const QCPRange& range) override {
        const double step = Ticker::getTickStep(range);
        return isWhole_ ? std::max(1.0, std::floor(step)) : step;
    }

    QString getTickLabel(double tick, const QLocale& /*locale*/, QChar /*format*/, int /*precision*/) override {
        if (tick < 1000 || tick >= 1e9) {
            return QString::number(tick, 'g', 6);
        }
        return tick < 1e6 ? QString("%1 K").arg(tick / 1e3) : QString("%1 M").arg(tick / 1e6);
    }

    bool isWhole_;
};

class Drawing final : public QCPLayerable {
public:
    Drawing(QCustomPlot* plot, const char* layer, std::function<void(QPainter&)> draw)
        : QCPLayerable(plot, layer), draw_(std::move(draw)) {}

protected:
    QRect clipRect() const override { return mParentPlot->axisRect()->rect(); }
    void applyDefaultAntialiasingHint(QCPPainter* painter) const override { painter->setAntialiasing(false); }
    void draw(QCPPainter* painter) override { draw_(*painter); }

private:
    std::function<void(QPainter&)> draw_;
};

} // namespace

Plot::Plot(const char* name, const QString& accessibleName, const QString& hint)
    : plot_(new QCustomPlot(this)), notice_(makeParagraph()) {
    setObjectName(name);
    setAccessibleName(accessibleName);
    setStatusTip(hint);
    setFocusPolicy(Qt::StrongFocus);
    setMouseTracking(true);
    setMinimumSize(200, 110);
    setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Expanding);
    notice_->setParent(this);
    notice_->setAlignment(Qt::AlignCenter);
    notice_->hide();
    for (QWidget* child : std::initializer_list<QWidget*>{plot_, notice_}) {
        child->setAttribute(Qt::WA_TransparentForMouseEvents);
        child->setFocusPolicy(Qt::NoFocus);
    }
    // Plots that change together then reach the screen in one paint.
    plot_->setPlottingHint(QCP::phImmediateRefresh, false);
    plot_->xAxis->grid()->setVisible(false);
    plot_->axisRect()->setMinimumMargins({62, 8, 14, 0});
    plot_->legend->setBrush(Qt::NoBrush);
    plot_->legend->setBorderPen(Qt::NoPen);
    plot_->legend->setIconSize(24, 10);
    addDrawing("overlay", [this](QPainter& painter) {
        if (hasFocus() && window()->testAttribute(Qt::WA_KeyboardFocusChange)) {
            painter.setPen(theme::colours().accent);
            painter.drawRect(area().adjusted(0, 0, -1, -1));
        }
    });
    connect(plot_, &QCustomPlot::beforeReplot, this, &Plot::spaceTicks);
    connect(theme::notifier(), &theme::Notifier::changed, this, [this] {
        applyTheme();
        redraw();
    });
}

QFont Plot::smallFont() {
    QFont font = QApplication::font();
    font.setPixelSize(11);
    return font;
}

void Plot::applyTheme() {
    plot_->setBackground(theme::colours().window);
    plot_->legend->setTextColor(theme::colours().muted);
    plot_->legend->setFont(smallFont());
    applyTheme(*plot_->xAxis);
    applyTheme(*plot_->yAxis);
}

void Plot::applyTheme(QCPAxis& axis) {
    const theme::Colours& colours = theme::colours();
    axis.setTickLabelFont(smallFont());
    axis.setLabelFont(smallFont());
    axis.setTickLabelColor(colours.muted);
    axis.setLabelColor(colours.muted);
    axis.setBasePen(QPen(colours.line));
    axis.setTickPen(QPen(colours.edge));
    axis.setTickLength(0, 4);
    axis.setSubTicks(false);
    axis.setNumberFormat("g");
    axis.grid()->setPen(QPen(theme::isDark() ? colours.raised : colours.panel));
    axis.grid()->setZeroLinePen(Qt::NoPen);
}

void Plot::spaceTicks() {
    plot_->yAxis->ticker()->setTickCount(std::clamp((height() - 30) / 40, 2, 5));
    plot_->xAxis->ticker()->setTickCount(std::clamp(width() / 130, 2, 8));
}

void Plot::setLogarithmic(bool logarithmic, bool hasWholeTicks) {
    plot_->yAxis->setScaleType(logarithmic ? QCPAxis::stLogarithmic : QCPAxis::stLinear);
    if (logarithmic) {
        plot_->yAxis->setTicker(QSharedPointer<CountTicker<QCPAxisTickerLog>>::create(hasWholeTicks));
    } else {
        plot_->yAxis->setTicker(QSharedPointer<CountTicker<QCPAxisTicker>>::create(hasWholeTicks));
    }
}

void Plot::placeLegendBeside() {
    auto* side = new QCPLayoutGrid;
    plot_->plotLayout()->addElement(0, 1, side);
    plot_->plotLayout()->setColumnStretchFactor(1, 0.001);
    side->addElement(0, 0, plot_->legend);
    side->addElement(1, 0, new QCPLayoutElement(plot_));
    side->setRowStretchFactor(0, 0.001);
    plot_->legend->setRowSpacing(0);
    plot_->legend->setMargins({0, 6, 0, 0});
}

void Plot::addDrawing(const char* layer, std::function<void(QPainter&)> draw) {
    new Drawing(plot_, layer, std::move(draw)); // The plot owns it.
}

QRect Plot::area() const {
    return plot_->axisRect()->rect();
}

void Plot::redraw() {
    if (isVisible()) {
        plot_->replot(QCustomPlot::rpQueuedReplot);
    }
}

void Plot::redrawOverlay() {
    plot_->layer("overlay")->replot();
}

void Plot::announce(const QString& text) {
    setAccessibleDescription(text);
    QStatusTipEvent tip(text.isEmpty() ? statusTip() : text);
    QApplication::sendEvent(this, &tip);
}

void Plot::setNotice(const QString& text) {
    notice_->setText(text);
    notice_->setVisible(!text.isEmpty());
    plot_->setVisible(text.isEmpty());
}

QString Plot::notice() const {
    return notice_->text();
}

QByteArray Plot::picture(Format format) {
    QBuffer file;
    file.open(QIODevice::WriteOnly);
    if (format == Format::Png) {
        plot_->toPixmap(0, 0, 2).save(&file, "PNG");
        return file.data();
    }
    QPdfWriter writer(&file);
    writer.setResolution(72);
    writer.setPageSize(QPageSize(size(), {}, QPageSize::ExactMatch));
    writer.setPageMargins({});
    writer.setTitle(accessibleName());
    QCPPainter painter(&writer);
    painter.setRenderHint(QPainter::LosslessImageRendering);
    painter.setMode(QCPPainter::pmVectorized);
    painter.setMode(QCPPainter::pmNonCosmetic);
    plot_->toPainter(&painter);
    painter.end();
    return file.data();
}

void Plot::showEvent(QShowEvent* /*event*/) {
    if (!std::exchange(isThemed_, true)) {
        applyTheme();
    }
    plot_->replot(QCustomPlot::rpQueuedReplot);
}

void Plot::resizeEvent(QResizeEvent* /*event*/) {
    plot_->setGeometry(rect());
    notice_->setGeometry(rect().adjusted(24, 0, -24, 0));
}

bool Plot::event(QEvent* event) {
    if (event->type() == QEvent::FocusIn || event->type() == QEvent::FocusOut) {
        redraw();
    }
    return QWidget::event(event);
}

} // namespace ws
