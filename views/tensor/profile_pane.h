#pragma once

#include "analysis/pictures/sheet.h"
#include "common/worker.h"

#include <QWidget>

class QLabel;

namespace ws {

class LinePlot;

/// A matrix's row norms, column norms or singular values. They are computed only while in sight: the last are slow,
/// and load LibTorch.
class ProfilePane : public QWidget {
    Q_OBJECT

public:
    enum class Kind : uint8_t { Rows, Columns, SingularValues };

    explicit ProfilePane(Workspace& workspace);

    /// `before` is drawn behind, and may be null.
    void setMatrices(TensorPtr shown, TensorPtr before);
    void setKind(Kind kind);
    LinePlot& plot() const { return *plot_; }
    /// Even after it was abandoned: exact singular values cannot be interrupted.
    bool isComputing() const { return worker_.progress().has_value(); }
    bool isSettled() const { return !worker_.isBusy(); }

Q_SIGNALS:
    /// The first entry of a row or column.
    void spotChosen(ws::Spot spot);

protected:
    void showEvent(QShowEvent* event) override;
    void hideEvent(QHideEvent* event) override;

private:
    void compute();

    Worker worker_;
    Kind kind_ = Kind::Rows;
    TensorPtr shown_;
    TensorPtr before_;
    QLabel* summary_;
    LinePlot* plot_;
};

} // namespace ws
