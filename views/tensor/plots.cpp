#include "tensor/plots.h"

#include "base/text.h"
#include "common/theme.h"
#include "common/widgets.h"

#include <qcustomplot.h>

namespace ws {
namespace {

/// Writes counts as "25 K".
template <typename Ticker>
class CountTicker final : public Ticker {
    QString getTickLabel(double tick, const QLocale& locale, QChar format, int precision) override {
        if (tick < 1000) {
            return Ticker::getTickLabel(tick, locale, format, precision);
        }
        return tick < 1e6 ? QString("%1 K").arg(tick / 1e3) : QString("%1 M").arg(tick / 1e6);
    }
};

QString valueAxisLabel(const Portrait& portrait) {
    std::vector<std::string> parts;
    for (const auto& [count, noun] : {std::pair{portrait.statistics.zeros, "zero"},
                                      {portrait.beyondHistogram, "outlier"},
                                      {portrait.statistics.nans, "NaN"},
                                      {portrait.statistics.infinities, "infinite value"}}) {
        if (count > 0) {
            parts.push_back(countOf(count, noun));
        }
    }
    return parts.empty() ? "Value" : "Value (not drawn: " + shown(join(parts, ", ")) + ")";
}

void addSeries(QCPGraph& graph, const std::vector<double>& values) {
    graph.data()->clear();
    for (size_t index = 0; index < values.size() && values[index] > 0; ++index) {
        graph.addData(static_cast<double>(index + 1), values[index]);
    }
}

} // namespace

Plot::Plot(const char* name, const QString& accessibleName) : plot_(new QCustomPlot) {
    setObjectName(name);
    setAccessibleName(accessibleName);
    setLayout(makeColumn({plot_}));
    setMinimumHeight(110);
    setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Expanding);
    plot_->setBackground(theme::window);
    applyTheme(*plot_->xAxis);
    applyTheme(*plot_->yAxis);
    plot_->xAxis->grid()->setVisible(false);
    plot_->axisRect()->setMinimumMargins({62, 8, 14, 0});
    plot_->legend->setBrush(Qt::NoBrush);
    plot_->legend->setBorderPen(Qt::NoPen);
    plot_->legend->setTextColor(theme::muted);
    plot_->legend->setFont(plot_->xAxis->tickLabelFont());
    plot_->legend->setIconSize(16, 12);
}

void Plot::applyTheme(QCPAxis& axis) {
    QFont font = QApplication::font();
    font.setPixelSize(11);
    axis.setTickLabelFont(font);
    axis.setLabelFont(font);
    axis.setTickLabelColor(theme::muted);
    axis.setLabelColor(theme::muted);
    axis.setBasePen(QPen(theme::line));
    axis.setTickPen(QPen(theme::edge));
    axis.setTickLength(0, 4);
    axis.setSubTicks(false);
    axis.setNumberFormat("g");
    axis.grid()->setPen(QPen(theme::raised));
    axis.grid()->setZeroLinePen(Qt::NoPen);
}

void Plot::setLogarithmic(bool logarithmic) {
    plot_->yAxis->setScaleType(logarithmic ? QCPAxis::stLogarithmic : QCPAxis::stLinear);
    if (logarithmic) {
        plot_->yAxis->setTicker(QSharedPointer<CountTicker<QCPAxisTickerLog>>::create());
    } else {
        plot_->yAxis->setTicker(QSharedPointer<CountTicker<QCPAxisTicker>>::create());
    }
    plot_->yAxis->ticker()->setTickCount(4);
}

void Plot::redraw() {
    plot_->replot(QCustomPlot::rpQueuedReplot);
}

HistogramPlot::HistogramPlot()
    : Plot("histogram", "Histogram"), after_(new QCPBars(plot_->xAxis, plot_->yAxis)), before_(plot_->addGraph()) {
    after_->setName("Edited");
    after_->setPen(Qt::NoPen);
    after_->setAntialiasedFill(false); // Else seams show between the bars.
    after_->setBrush(theme::accent);
    before_->setName("Original");
    before_->setPen(QPen(theme::text, 1));

    plot_->yAxis->setLabel("Count");
    setLogarithmic(false);
}

void HistogramPlot::setPortrait(const Portrait* portrait, bool compared) {
    after_->data()->clear();
    before_->data()->clear();
    plot_->legend->setVisible(portrait != nullptr && compared);
    plot_->xAxis->setLabel(portrait != nullptr ? valueAxisLabel(*portrait) : "Value");
    tallest_ = 1;
    if (portrait != nullptr) {
        const Histogram& after = portrait->after;
        for (size_t bin = 0; bin < after.counts.size(); ++bin) {
            if (after.counts[bin] > 0) {
                after_->addData(after.centre(bin), after.counts[bin]);
            }
            if (compared) {
                before_->addData(after.centre(bin), portrait->before.counts[bin]);
            }
            tallest_ = std::max({tallest_, after.counts[bin], portrait->before.counts[bin]});
        }
        after_->setWidth(after.binWidth());
        plot_->xAxis->setRange(after.low, after.high);
    }
    fitCounts();
}

void HistogramPlot::setLogScale(bool logarithmic) {
    setLogarithmic(logarithmic);
    fitCounts();
}

void HistogramPlot::fitCounts() {
    const bool logarithmic = plot_->yAxis->scaleType() == QCPAxis::stLogarithmic;
    const double floor = logarithmic ? 0.5 : 0;
    after_->setBaseValue(floor);
    plot_->yAxis->setRange(floor, tallest_ * (logarithmic ? 2 : 1.08));
    redraw();
}

SpectrumPlot::SpectrumPlot()
    : Plot("spectrum", "Singular values"), before_(plot_->addGraph()), after_(plot_->addGraph()) {
    before_->setName("Original");
    before_->setPen(QPen(theme::text, 1));
    after_->setName("Edited");
    after_->setPen(QPen(theme::accent, 2));
    plot_->xAxis->setLabel("Index, largest first");
    plot_->yAxis->setLabel("Singular value");
    setLogarithmic(false);
}

void SpectrumPlot::setValues(const std::vector<double>& after, const std::vector<double>& before) {
    addSeries(*after_, after);
    addSeries(*before_, before);
    constexpr size_t fewValues = 32;
    after_->setScatterStyle(after.size() <= fewValues ? QCPScatterStyle::ssDisc : QCPScatterStyle::ssNone);
    plot_->legend->setVisible(!before.empty());
    const double largest = std::max(after.empty() ? 0 : after.front(), before.empty() ? 0 : before.front());
    plot_->xAxis->setRange(0, static_cast<double>(std::max(after.size(), before.size()) + 1));
    plot_->yAxis->setRange(0, largest > 0 ? largest * 1.08 : 1);
    redraw();
}

} // namespace ws
