#pragma once

#include "analysis/compare/comparison.h"
#include "common/worker.h"

#include <QWidget>

class QCheckBox;
class QLabel;
class QLineEdit;

namespace ws {

class Banner;
class Table;
class TensorView;

/// Two models' tensors ranked by how much they differ, beside the difference of the chosen one.
class ChangesPane : public QWidget {
    Q_OBJECT

public:
    explicit ChangesPane(Workspace& workspace);

    void setComparison(std::shared_ptr<const Comparison> comparison);
    TensorView& view() const { return *view_; }

private:
    void list();
    void showChange(const TensorChange& change);

    std::shared_ptr<const Comparison> comparison_;
    QLabel* summary_;
    Banner* notes_;
    QLineEdit* search_;
    QCheckBox* showsSame_;
    Table* table_;
    TensorView* view_;
};

} // namespace ws
