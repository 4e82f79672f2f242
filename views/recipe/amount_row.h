#pragma once

#include "edit/amount.h"

#include <QWidget>

class QLineEdit;
class QSlider;

namespace ws {

/// A slider for a fraction, beside a box that takes a percentage or a count.
class AmountRow : public QWidget {
    Q_OBJECT

public:
    /// The controls are named `name` with "Slider" and "Amount".
    AmountRow(const QString& name, const QString& accessibleName);

    void setAmount(const Amount& amount);

Q_SIGNALS:
    /// The changes of one drag have the same nonzero `gesture`.
    void changed(const ws::Amount& amount, quint64 gesture);

private:
    QSlider* slider_;
    QLineEdit* box_;
    Amount amount_;
    quint64 gesture_;
};

} // namespace ws
