#include "tensor/sheet_picker.h"

#include "analysis/pictures/components.h"
#include "common/number_box.h"
#include "common/widgets.h"

namespace ws {
namespace {

enum Layout : uint8_t { Kernels, Flattened, Slice, Stacked };

} // namespace

SheetPicker::SheetPicker()
    : layout_(makeCompactPicker({"Kernel grid", "Flattened", "Slice", "Stacked rows"}, "sheetLayout",
                                "Layout of the heatmap")),
      down_(makeCompactPicker({}, "sliceDown", "Dimension that runs down")),
      across_(makeCompactPicker({}, "sliceAcross", "Dimension that runs across")), sliceRow_(new QWidget),
      indexRow_(makeRow({}, 6)) {
    setLayout(makeRow({layout_}));
    sliceRow_->setLayout(makeRow({makeLabel("Down", "muted"), down_, makeLabel("Across", "muted"), across_,
                                  makeLabel("At", "muted"), indexRow_, nullptr},
                                 6));
    sliceRow_->hide();
    hide();
    connect(layout_, &Picker::currentIndexChanged, this, &SheetPicker::refresh);
    connect(down_, &Picker::currentIndexChanged, this, [this] { takeAxis(*down_, *across_); });
    connect(across_, &Picker::currentIndexChanged, this, [this] { takeAxis(*across_, *down_); });
}

void SheetPicker::setShape(const Shape& shape, bool isConvolution, bool wasNested) {
    const std::array quiet{QSignalBlocker(this), QSignalBlocker(down_), QSignalBlocker(across_)};
    shape_ = shape;
    const bool hasChoice = shape.size() > 2 && elementCount(shape) > 0;
    qDeleteAll(std::exchange(indices_, {}));
    down_->clear();
    across_->clear();
    for (size_t dimension = 0; hasChoice && dimension < shape.size(); ++dimension) {
        for (Picker* axis : {down_, across_}) {
            axis->addItem(QString("dim %1 (%2)").arg(dimension).arg(shape[dimension]));
        }
        auto* index = indices_.emplace_back(new NumberBox);
        index->setObjectName(QString("sliceIndex%1").arg(dimension));
        index->setAccessibleName(QString("Index in dimension %1").arg(dimension));
        index->setPrefix(QString("dim %1 = ").arg(dimension));
        index->setRange(0, static_cast<int>(std::min<int64_t>(shape[dimension] - 1, INT_MAX)));
        index->setToolTip(QString("From 0 to %1. Click, then scroll or use the arrow keys.").arg(index->maximum()));
        index->setButtonSymbols(QAbstractSpinBox::NoButtons);
        index->setKeyboardTracking(false);
        indexRow_->addWidget(index);
        setTabOrder(dimension == 0 ? static_cast<QWidget*>(across_) : indices_[dimension - 1], index);
        connect(index, &QSpinBox::valueChanged, this, &SheetPicker::changed);
    }
    down_->setCurrentIndex(down_->count() - 2);
    across_->setCurrentIndex(across_->count() - 1);
    const bool hasKernels = hasChoice && isConvolution && elementCount({shape.begin() + 2, shape.end()}) > 1;
    const bool isStack = hasChoice && !isConvolution && shape.size() == 3 && std::ranges::count(shape, 1) == 0;
    layout_->setCurrentIndex(wasNested ? Stacked : hasKernels ? Kernels : isStack ? Slice : Flattened);
    setVisible(hasChoice);
    refresh();
}

void SheetPicker::takeAxis(Picker& moved, Picker& other) {
    if (other.currentIndex() == moved.currentIndex()) {
        other.setCurrentIndex(moved.currentIndex() == moved.count() - 1 ? moved.count() - 2 : moved.count() - 1);
    }
    refresh();
}

void SheetPicker::refresh() {
    sliceRow_->setVisible(showsSlice());
    for (int dimension = 0; dimension < std::ssize(indices_); ++dimension) {
        indices_[static_cast<size_t>(dimension)]->setVisible(dimension != down_->currentIndex() &&
                                                             dimension != across_->currentIndex());
    }
    Q_EMIT changed();
}

bool SheetPicker::showsSlice() const {
    return !indices_.empty() && layout_->currentIndex() == Slice;
}

void SheetPicker::reveal(const Shape& index) {
    for (size_t dimension = 0; showsSlice() && dimension < indices_.size(); ++dimension) {
        indices_[dimension]->setValue(static_cast<int>(std::min<int64_t>(index[dimension], INT_MAX)));
    }
}

Sheet SheetPicker::sheet() const {
    if (!indices_.empty() && layout_->currentIndex() == Stacked) {
        return stackedRows(shape_);
    }
    if (!showsSlice()) {
        return !indices_.empty() && layout_->currentIndex() == Kernels ? Sheet::kernels(shape_)
                                                                       : Sheet::flattened(shape_);
    }
    Shape index(shape_.size());
    std::ranges::transform(indices_, index.begin(), &QSpinBox::value);
    return Sheet::slice(shape_, static_cast<size_t>(down_->currentIndex()),
                        static_cast<size_t>(across_->currentIndex()), index);
}

} // namespace ws
