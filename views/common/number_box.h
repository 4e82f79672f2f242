#pragma once

#include "base/typed_values.h"

#include <QSpinBox>

namespace ws {

/// A spin box that reads a count as the command line does, such as "8k" or "8,192".
class NumberBox : public QSpinBox {
public:
    /// Makes it read a size, such as "24GB", and hold it in whole units of this many bytes.
    void setByteUnit(int64_t bytes, Kilo kilo);

protected:
    QValidator::State validate(QString& text, int& position) const override;
    int valueFromText(const QString& text) const override;

private:
    std::optional<int64_t> numberIn(QString text) const;

    int64_t byteUnit_ = 0;
    Kilo kilo_ = Kilo::Binary;
};

} // namespace ws
