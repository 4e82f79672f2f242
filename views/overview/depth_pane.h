#pragma once

#include "analysis/pictures/depth_profile.h"
#include "document/document.h"

#include <QWidget>

namespace ws {

class LinePlot;
class Picker;

/// A measure against depth, with a line for each kind of weight.
class DepthPane : public QWidget {
    Q_OBJECT

public:
    explicit DepthPane(Document& document);

    bool isSettled() const { return !worker_.isBusy(); }

Q_SIGNALS:
    void weightChosen(size_t weight);

protected:
    void showEvent(QShowEvent* event) override;

private:
    using Kinds = std::shared_ptr<const std::vector<WeightKind>>;

    void compute();
    void present(const MeasureInfo& measure);

    Document& document_;
    Worker worker_;
    Kinds kinds_; ///< Null until the first lines of a listing are made
    std::vector<DepthLine> lines_;
    Picker* measure_;
    Picker* group_;
    LinePlot* plot_;
};

} // namespace ws
