#pragma once

#include "analysis/compare/run.h"

#include <QWidget>

class QLabel;
class QLineEdit;

namespace ws {

class Banner;
class LinePlot;
class Picker;
class Table;

/// A statistic over a run's checkpoints, for all the parameters and for the chosen one.
class RunPane : public QWidget {
    Q_OBJECT

public:
    RunPane();

    void setHistory(std::shared_ptr<const RunHistory> history);

Q_SIGNALS:
    /// A checkpoint, and the last one before it that could be read.
    void stepChosen(const QString& before, const QString& after);

private:
    void list();
    void plot();

    std::shared_ptr<const RunHistory> history_;
    std::optional<size_t> chosen_;
    QLabel* summary_;
    Banner* problems_;
    QLineEdit* search_;
    Picker* measure_;
    Table* table_;
    LinePlot* plot_;
};

} // namespace ws
