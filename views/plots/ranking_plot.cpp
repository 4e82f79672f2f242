#include "plots/ranking_plot.h"

#include "common/theme.h"
#include "common/widgets.h"

#include <qcustomplot.h>

#include <numeric>

namespace ws {

RankingPlot::RankingPlot()
    : Plot("pruneRanking", "The units by importance",
           "Stronger colour is more important, and orange goes. Click a unit to keep or remove it by hand.") {
    plot_->xAxis->setRange(0, 100);
    plot_->yAxis->setRangeReversed(true);
    addDrawing("overlay", [this](QPainter& painter) { draw(painter); });
}

void RankingPlot::setRanking(std::shared_ptr<const RankedModel> ranked, std::set<std::string> byHand) {
    ranked_ = std::move(ranked);
    const size_t rows = ranked_ ? ranked_->rows.size() : 0;
    orders_.assign(rows, {});
    marks_.clear();
    for (size_t index = 0; index < rows; ++index) {
        const RankedRow& row = ranked_->rows[index];
        std::vector<size_t>& order = orders_[index];
        order.resize(row.goes.size());
        std::iota(order.begin(), order.end(), 0);
        std::ranges::stable_sort(order, {}, [&](size_t unit) { return row.importance[unit]; });
        for (size_t rank = 0; rank < order.size() && !byHand.empty(); ++rank) {
            if (byHand.erase(row.unitName(order[rank])) > 0) {
                marks_.push_back({index, rank});
            }
        }
    }
    if (pointed_ && (pointed_->row >= rows || pointed_->rank >= orders_[pointed_->row].size())) {
        pointed_.reset();
    }
    plot_->xAxis->setLabel(ranked_ ? shown(fmt::format("Percent of the {}s, the least important first", ranked_->noun))
                                   : "");
    plot_->yAxis->setLabel(rows > 1 ? "Layer" : "");
    plot_->yAxis->setRange(0, static_cast<double>(std::max<size_t>(rows, 1)));
    paintImage();
    redraw();
}

void RankingPlot::applyTheme() {
    Plot::applyTheme();
    paintImage();
}

void RankingPlot::paintImage() {
    constexpr size_t widest = 2048;
    size_t width = 1;
    for (const std::vector<size_t>& order : orders_) {
        width = std::clamp(order.size(), width, widest);
    }
    image_ = QImage(static_cast<int>(width), static_cast<int>(orders_.size()), QImage::Format_ARGB32);
    const std::array colours{theme::series(0).rgb(), theme::series(1).rgb()};
    for (size_t index = 0; index < orders_.size(); ++index) {
        const RankedRow& row = ranked_->rows[index];
        const std::vector<size_t>& order = orders_[index];
        auto* pixels = reinterpret_cast<QRgb*>(image_.scanLine(static_cast<int>(index)));
        const double median = std::max(row.importance[order[order.size() / 2]], 1e-30F);
        for (size_t column = 0; column < width; ++column) {
            const size_t unit = order[column * order.size() / width];
            const double strength = std::clamp(0.6 + 0.4 * std::log10(row.importance[unit] / median + 1e-9), 0.25, 1.0);
            pixels[column] = (colours.at(row.goes[unit] ? 1 : 0) & RGB_MASK) | static_cast<QRgb>(255 * strength) << 24U;
        }
    }
}

void RankingPlot::spaceTicks() {
    Plot::spaceTicks();
    const auto ticker = QSharedPointer<QCPAxisTickerText>::create();
    const size_t stride = orders_.size() * 24 / static_cast<size_t>(std::max(height(), 24)) + 1;
    for (size_t index = 0; index < orders_.size(); index += stride) {
        ticker->addTick(static_cast<double>(index) + 0.5, shown(ranked_->rows[index].name));
    }
    plot_->yAxis->setTicker(ticker);
}

QRectF RankingPlot::boxOf(size_t row, size_t rank) const {
    const QRectF all = area();
    const QSizeF size(all.width() / static_cast<double>(orders_[row].size()),
                      all.height() / static_cast<double>(orders_.size()));
    return {all.topLeft() + QPointF(size.width() * static_cast<double>(rank), size.height() * static_cast<double>(row)),
            size};
}

void RankingPlot::draw(QPainter& painter) const {
    constexpr double roomy = 12;
    painter.drawImage(area(), image_);
    painter.setPen(theme::colours().window);
    for (size_t row = 0; row < orders_.size() && boxOf(row, 0).height() >= roomy / 2; ++row) {
        const QRectF first = boxOf(row, 0);
        painter.drawLine(first.topLeft(), QPointF(area().right(), first.top()));
        for (size_t rank = 0; rank < orders_[row].size() && first.width() >= roomy; ++rank) {
            const QRectF box = boxOf(row, rank);
            painter.drawLine(box.topLeft(), box.bottomLeft());
            if (box.height() >= roomy && box.width() >= 1.5 * roomy) {
                painter.setFont(smallFont());
                painter.setPen(theme::colours().text);
                painter.drawText(box, Qt::AlignCenter,
                                 QString::number(static_cast<int64_t>(orders_[row][rank]) * ranked_->rows[row].span));
                painter.setPen(theme::colours().window);
            }
        }
    }
    painter.setBrush(Qt::NoBrush);
    painter.setPen(QPen(theme::colours().text, 2));
    for (const Place& mark : marks_) {
        painter.drawRect(boxOf(mark.row, mark.rank));
    }
    if (pointed_) {
        painter.setPen(QPen(theme::colours().text, 1));
        painter.drawRect(boxOf(pointed_->row, pointed_->rank));
    }
}

std::optional<RankingPlot::Place> RankingPlot::placeAt(QPointF pixel) const {
    const QRectF all = area();
    if (orders_.empty() || !all.contains(pixel)) {
        return std::nullopt;
    }
    const auto indexAt = [](double share, size_t count) {
        return std::min(static_cast<size_t>(share * static_cast<double>(count)), count - 1);
    };
    const size_t row = indexAt((pixel.y() - all.top()) / all.height(), orders_.size());
    return Place{row, indexAt((pixel.x() - all.left()) / all.width(), orders_[row].size())};
}

void RankingPlot::pointAt(std::optional<Place> place) {
    pointed_ = place;
    std::string text;
    if (place) {
        const RankedRow& row = ranked_->rows[place->row];
        const size_t unit = orders_[place->row][place->rank];
        text = fmt::format("The {} {} {}. Its importance is {:.3g}.", ranked_->noun, row.unitName(unit),
                           row.goes[unit] ? "goes" : "stays", row.importance[unit]);
    }
    announce(shown(text));
    redrawOverlay();
}

void RankingPlot::choosePointed() {
    if (pointed_) {
        const RankedRow& row = ranked_->rows[pointed_->row];
        const size_t unit = orders_[pointed_->row][pointed_->rank];
        Q_EMIT unitChosen(row.unitName(unit), row.goes[unit]);
    }
}

void RankingPlot::mouseMoveEvent(QMouseEvent* event) {
    pointAt(placeAt(event->position()));
}

void RankingPlot::mousePressEvent(QMouseEvent* event) {
    if (event->button() == Qt::LeftButton) {
        pointAt(placeAt(event->position()));
        choosePointed();
    }
}

void RankingPlot::leaveEvent(QEvent* /*event*/) {
    pointed_.reset();
    redrawOverlay();
}

void RankingPlot::keyPressEvent(QKeyEvent* event) {
    const int key = event->key();
    if (key == Qt::Key_Return || key == Qt::Key_Enter) {
        choosePointed();
    } else if (!orders_.empty() && key >= Qt::Key_Left && key <= Qt::Key_Down) {
        const auto moved = [key](size_t index, size_t count, int back, int forth) {
            return (std::min(index, count - 1) + (key == forth ? 1 : key == back ? count - 1 : 0)) % count;
        };
        const size_t row = pointed_ ? moved(pointed_->row, orders_.size(), Qt::Key_Up, Qt::Key_Down) : 0;
        pointAt(Place{row, pointed_ ? moved(pointed_->rank, orders_[row].size(), Qt::Key_Left, Qt::Key_Right) : 0});
    } else {
        event->ignore();
    }
}

} // namespace ws
