#pragma once

// Interfaces for copying and saving from a widget. The menus use the one with the focus or under the pointer, or else
// the topmost that is visible.

#include "tensor/tensor.h"

#include <QWidget>

namespace ws {

struct OffersText {
    virtual ~OffersText() = default;
    /// Puts the current name or value on the clipboard.
    virtual void copy() = 0;
};

struct OffersTable {
    virtual ~OffersTable() = default;
    /// The function makes the CSV on any thread.
    virtual std::function<std::string()> csv() const = 0;
};

struct OffersTensor {
    virtual ~OffersTensor() = default;
    /// Null while none is shown.
    virtual TensorPtr shownTensor() const = 0;
    virtual QString shownName() const = 0;
};

/// `widget` or its nearest ancestor that implements the interface.
template <typename Offer>
Offer* offerAround(QWidget* widget) {
    for (; widget != nullptr; widget = widget->parentWidget()) {
        if (auto* offer = dynamic_cast<Offer*>(widget)) {
            return offer;
        }
    }
    return nullptr;
}

/// The topmost visible widget that implements the interface.
template <typename Offer>
Offer* offerWithin(const QWidget& parent) {
    const auto topOf = [&](const QWidget* widget) { return widget->mapTo(&parent, QPoint()).y(); };
    QWidget* highest = nullptr;
    for (QWidget* widget : parent.findChildren<QWidget*>()) {
        if (widget->isVisible() && dynamic_cast<Offer*>(widget) != nullptr &&
            (highest == nullptr || topOf(widget) < topOf(highest))) {
            highest = widget;
        }
    }
    return dynamic_cast<Offer*>(highest);
}

} // namespace ws
