#pragma once

#include "analysis/pictures/sheet.h"

#include <QWidget>

class QHBoxLayout;
class QSpinBox;

namespace ws {

class Picker;

/// Chooses how a tensor of more than two dimensions becomes a matrix: its kernels, flattened, or one slice.
class SheetPicker : public QWidget {
    Q_OBJECT

public:
    SheetPicker();

    /// Starts afresh, without a signal.
    void setShape(const Shape& shape, bool isConvolution, bool wasNested);
    /// Goes to the slice that holds `index`, if slices are shown.
    void reveal(const Shape& index);
    Sheet sheet() const;
    bool showsSlice() const;
    /// The controls for slices, which take a row of their own.
    QWidget* sliceRow() const { return sliceRow_; }

Q_SIGNALS:
    void changed();

private:
    void takeAxis(Picker& moved, Picker& other);
    void refresh();

    Shape shape_;
    Picker* layout_;
    Picker* down_;
    Picker* across_;
    QWidget* sliceRow_;
    QHBoxLayout* indexRow_;
    std::vector<QSpinBox*> indices_;
};

} // namespace ws
