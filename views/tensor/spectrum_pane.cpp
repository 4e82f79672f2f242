#include "tensor/spectrum_pane.h"

#include "analysis/spectrum.h"
#include "common/progress_strip.h"
#include "common/widgets.h"
#include "tensor/plots.h"

namespace ws {

SpectrumPane::SpectrumPane(Workspace& workspace)
    : worker_(workspace, Priority::Interactive), refusal_(new Banner("warning", "spectrumRefusal")),
      plot_(new SpectrumPlot) {
    setLayout(makeColumn({new ProgressStrip(worker_, false), refusal_, plot_}, 2));
    connect(&worker_, &Worker::failed, refusal_, &Banner::setMessage);
}

void SpectrumPane::setTensors(TensorPtr after, TensorPtr before) {
    const bool unchanged = after_ && after_->key() == after->key();
    after_ = std::move(after);
    before_ = std::move(before);
    if (isVisible() && !unchanged) {
        compute();
    }
}

void SpectrumPane::showEvent(QShowEvent* /*event*/) {
    compute();
}

void SpectrumPane::hideEvent(QHideEvent* /*event*/) {
    worker_.abandon();
}

void SpectrumPane::compute() {
    values_.clear();
    refusal_->setMessage({});
    plot_->setValues({}, {});
    if (!after_) {
        return;
    }
    worker_.run(
        [after = after_, before = before_](Job& job) {
            return std::pair(singularValuesOf(job, after)->values, before->key() != after->key()
                                                                       ? singularValuesOf(job, before)->values
                                                                       : std::vector<double>());
        },
        [this](const auto& spectra) {
            values_ = spectra.first;
            plot_->setValues(spectra.first, spectra.second);
        });
}

} // namespace ws
