#pragma once

#include "document/document.h"
#include "tensor/tensor_view.h"

namespace ws {

/// A weight of an edited model beside what it was when opened.
TensorView::Subject subjectOf(const ModelPtr& edited, size_t index, const Weight& opened);

/// The chosen weight of a document, before and after its recipe.
class TensorPage : public TensorView {
    Q_OBJECT

public:
    explicit TensorPage(Document& document);

    void showWeight(size_t index);
    /// An entry of the tensor as its file has it. The recipe may have moved it, and then the view stays whole.
    void goToOpenedEntry(const Shape& index);

private:
    void describeWeight(bool isAnotherTensor);

    Document& document_;
    std::optional<size_t> index_;
};

} // namespace ws
