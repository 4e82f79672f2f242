#include "common/progress_strip.h"

#include "common/widgets.h"

#include <QProgressBar>

namespace ws {
namespace {

constexpr int resolution = 1000;
constexpr int refreshMilliseconds = 80;

} // namespace

ProgressStrip::ProgressStrip(const Worker& worker, bool showsStage)
    : worker_(worker), isMeasured_(showsStage), bar_(new QProgressBar), stage_(new ElidedLabel("caption")) {
    bar_->setTextVisible(false);
    bar_->setAccessibleName("Progress");
    QSizePolicy policy = bar_->sizePolicy();
    policy.setRetainSizeWhenHidden(true);
    bar_->setSizePolicy(policy);
    setLayout(makeColumn({bar_, stage_}, 3));
    bar_->hide();
    stage_->setVisible(showsStage);
    timer_.setInterval(refreshMilliseconds);
    connect(&timer_, &QTimer::timeout, this, &ProgressStrip::refresh);
    connect(&worker, &Worker::busyChanged, this, [this] {
        if (!worker_.isBusy()) {
            timer_.stop();
            refresh();
        } else if (!timer_.isActive()) {
            timer_.start();
        }
    });
}

void ProgressStrip::refresh() {
    auto progress = worker_.isBusy() ? worker_.progress() : std::nullopt;
    const auto [done, count] = parts_;
    const QString stage = count > 0  ? QString("%1 of %2 done").arg(done).arg(count)
                          : progress ? QString(progress->stage)
                                     : QString();
    if (progress && count > 0) {
        progress = {"Parts", static_cast<double>(done) / static_cast<double>(count)};
    }
    bar_->setVisible(progress.has_value());
    const std::string left = timeLeft_.update(progress.value_or(Job::Progress{nullptr, 0}));
    stage_->setText(progress ? QString("%1… %2%%3")
                                   .arg(stage)
                                   .arg(qRound(progress->fraction * 100))
                                   .arg(left.empty() ? "" : QString::fromStdString(", " + left))
                             : QString());
    // Without stages there is no one scale of progress, so the bar only shows that work goes on.
    bar_->setRange(0, isMeasured_ ? resolution : 0);
    bar_->setValue(progress ? qRound(progress->fraction * resolution) : 0);
}

} // namespace ws
