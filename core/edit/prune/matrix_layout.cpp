#include "edit/prune/matrix_layout.h"

#include "model/dimensions.h"
#include "model/parts.h"

namespace ws {

MatrixLayouts::MatrixLayouts(const Model& model)
    : architecture_(architectureOf(model)), isGguf_(namingOf(model) == Naming::Gguf),
      hidden_(statedDimensions(model)[Dimension::Hidden]) {
    const auto embedding = std::ranges::find_if(model.weights, [](const Weight& weight) {
        return weight.part.is(Block::Embedding, Slot::Tokens) && weight.values->shape().size() == 2;
    });
    if (hidden_ == 0 && embedding != model.weights.end()) {
        hidden_ = embedding->values->shape().back();
    }
}

std::optional<bool> MatrixLayouts::isTransposedStack(const Weight& weight) const {
    if (isGguf_) {
        return false;
    }
    // An expert reads and writes the hidden state. The shape comes first, since a decoder may have turned the weight.
    const Shape& shape = weight.values->shape();
    if (weight.part.slot >= Slot::Gate && (shape[1] == hidden_) != (shape[2] == hidden_)) {
        return shape[weight.part.slot == Slot::Down ? 2 : 1] == hidden_;
    }
    const std::optional<TensorMatch> match = architecture_ ? architecture_->family().match(weight.name) : std::nullopt;
    return match ? std::optional(match->row->isTransposed) : std::nullopt;
}

MatrixLayout MatrixLayouts::of(const Weight& weight) const {
    Shape shape = weight.values->shape();
    if (weight.part.block == Block::Experts && weight.role == Role::Linear && shape.size() == 3) {
        const std::optional<bool> isTransposed = isTransposedStack(weight);
        if (!isTransposed) {
            return {shape, 1};
        }
        return {shape, 1, *isTransposed ? 2 : 1, *isTransposed ? 1 : 2};
    }
    // A packed Conv1D weight is turned back when it is decoded.
    if (weight.packing && weight.conv1d) {
        std::ranges::reverse(shape);
    }
    const size_t outputs = weight.conv1d ? 1 : 0;
    return {shape, 0, outputs, weight.role == Role::Convolution ? 1 : shape.size() - 1 - outputs};
}

} // namespace ws
