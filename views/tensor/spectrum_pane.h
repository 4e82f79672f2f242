#pragma once

#include "common/worker.h"
#include "tensor/tensor.h"

#include <QWidget>

namespace ws {

class Banner;
class SpectrumPlot;

/// Singular values, computed only while they are in sight: they are slow, and load LibTorch.
class SpectrumPane : public QWidget {
    Q_OBJECT

public:
    explicit SpectrumPane(Workspace& workspace);

    void setTensors(TensorPtr after, TensorPtr before);

    /// What is drawn for `after`. Empty while it is being computed.
    const std::vector<double>& values() const { return values_; }

protected:
    void showEvent(QShowEvent* event) override;
    void hideEvent(QHideEvent* event) override;

private:
    void compute();

    Worker worker_;
    TensorPtr after_;
    TensorPtr before_;
    std::vector<double> values_;
    Banner* refusal_;
    SpectrumPlot* plot_;
};

} // namespace ws
