#include "tensor/profile_pane.h"

#include "analysis/statistics/norms.h"
#include "analysis/statistics/statistics.h"
#include "base/text.h"
#include "common/progress_strip.h"
#include "common/widgets.h"
#include "inference/spectrum.h"
#include "plots/line_plot.h"

namespace ws {
namespace {

using Kind = ProfilePane::Kind;

struct Profile {
    std::vector<double> values;
    std::string summary;
};

Profile profileOf(Job& job, const TensorPtr& matrix, Kind kind) {
    if (kind != Kind::SingularValues) {
        const auto norms = normsOf(job, *matrix);
        const std::vector<double>& values = kind == Kind::Rows ? norms->rows : norms->columns;
        const auto largest = std::ranges::max_element(values);
        const Statistics statistics = statisticsOf(job, *matrix);
        const int64_t broken = statistics.nans + statistics.infinities;
        return {values,
                values.empty()
                    ? ""
                    : fmt::format("Median {:.4g}  ·  largest {:.4g}, at {}  ·  {} at zero{}", medianOf(values),
                                  *largest, largest - values.begin(), formatCount(std::ranges::count(values, 0.0)),
                                  broken > 0 ? "  ·  leaving out " + formatCount(broken) + " NaN or Inf" : "")};
    }
    // The exact method cannot be interrupted, so the window uses it only for small matrices.
    constexpr int64_t exactUpTo = 2048;
    const auto spectrum = singularValuesOf(job, matrix, exactUpTo);
    return {spectrum->values,
            spectrum->isRandomized
                ? fmt::format("Randomized: the largest {} of {}  ·  effective rank about {:.0f}",
                              spectrum->values.size(), formatCount(spectrum->count), spectrum->effectiveRank)
                : fmt::format("Exact  ·  effective rank {:.1f} of {}", spectrum->effectiveRank,
                              formatCount(spectrum->count))};
}

} // namespace

ProfilePane::ProfilePane(Workspace& workspace)
    : worker_(workspace, Priority::Interactive), summary_(new ElidedLabel("caption")),
      plot_(new LinePlot("profile", "Norms or singular values")) {
    summary_->setObjectName("profileSummary");
    auto* progress = new ProgressStrip(worker_, false);
    progress->setFixedWidth(90);
    setLayout(makeColumn({makeRow({summary_, progress}, 8, {10, 2, 0, 0}), plot_}, 0));
    connect(&worker_, &Worker::failed, plot_, &LinePlot::setNotice);
    connect(plot_, &LinePlot::pointChosen, this, [this](size_t series, size_t point) {
        const auto at = static_cast<int64_t>(point);
        if (kind_ != Kind::SingularValues && !plot_->series()[series].isBackdrop) {
            Q_EMIT spotChosen(kind_ == Kind::Rows ? Spot{at, 0} : Spot{0, at});
        }
    });
}

void ProfilePane::setMatrices(TensorPtr shown, TensorPtr before) {
    const auto keyOf = [](const TensorPtr& tensor) { return tensor ? tensor->key() : Key(); };
    if (keyOf(shown) != keyOf(shown_) || keyOf(before) != keyOf(before_)) {
        shown_ = std::move(shown);
        before_ = std::move(before);
        compute();
    }
}

void ProfilePane::setKind(Kind kind) {
    kind_ = kind;
    compute();
}

void ProfilePane::showEvent(QShowEvent* /*event*/) {
    compute();
}

void ProfilePane::hideEvent(QHideEvent* /*event*/) {
    worker_.abandon();
}

void ProfilePane::compute() {
    worker_.abandon();
    summary_->clear();
    plot_->setSeries({});
    plot_->setNotice(shown_ ? "Computing…" : " ");
    if (!shown_ || !isVisible()) {
        return;
    }
    plot_->setLabels(kind_ == Kind::Rows      ? "Row"
                     : kind_ == Kind::Columns ? "Column"
                                              : "Index",
                     kind_ == Kind::SingularValues ? "Value" : "Norm");
    worker_.run(
        [matrix = shown_, before = before_, kind = kind_](Job& job) {
            return std::pair(profileOf(job, matrix, kind), before ? profileOf(job, before, kind) : Profile());
        },
        [this](const std::pair<Profile, Profile>& profiles) {
            std::vector<LinePlot::Series> series{{before_ ? "After" : "", {}, profiles.first.values}};
            if (before_) {
                series.insert(series.begin(), {"Before", {}, profiles.second.values, true});
            }
            summary_->setText(shown(profiles.first.summary));
            plot_->setNotice({});
            plot_->setSeries(std::move(series));
        });
}

} // namespace ws
