#include "edit/pad/dense_tensor.h"

#include "base/scratch.h"
#include "base/system.h"
#include "edit/pad/padded_tensor.h"
#include "inference/engine/engine.h"
#include "tensor/layout.h"

#include <cstring>

namespace ws {
namespace {

/// LibTorch pads only the rows that a range touches, so memory does not grow with the tensor.
struct DenseStack {
    Engine engine;
    DType dtype;
    double value;
    std::vector<Shape> components;
    std::vector<int64_t> starts{}; // Of the components, among the nested values
    Shape padded{};                // Of one component

    int64_t rowElements() const { return elementCount(padded) / padded.front(); }

    /// Pads rows of one component, of which the first has data.
    void readRows(const Reader& source, size_t component, Range rows, std::byte* out) const {
        Shape shape = components[component];
        const int64_t ownRowElements = elementCount(shape) / shape.front();
        shape.front() = std::min(rows.end(), shape.front()) - rows.first;
        const Range data{starts[component] + rows.first * ownRowElements, elementCount(shape)};
        const Scratch values(data.count * bytesOf(dtype));
        source.values(data, values.data());
        Shape goal = padded;
        goal.front() = rows.count;
        const std::string type(elementType(dtype).name);
        engine.padComponent({type.c_str(), std::ssize(shape), shape.data(), values.data(), goal.data(), value}, out);
    }

    void read(const Reader& source, std::string_view filler, Range range, std::byte* out) const {
        const int64_t slot = elementCount(padded);
        const int64_t row = rowElements();
        const int64_t size = bytesOf(dtype);
        for (int64_t index = range.first; index < range.end();) {
            const auto component = static_cast<size_t>(index / slot);
            const Range wanted{index % slot, std::min(range.end() - index, slot - index % slot)};
            const Range rows{wanted.first / row, ceilDiv(wanted.end(), row) - wanted.first / row};
            std::byte* next = out + (index - range.first) * size;
            // LibTorch refuses a nested tensor without elements.
            if (rows.first >= components[component].front() || elementCount(components[component]) == 0) {
                for (int64_t entry = 0; entry < wanted.count; ++entry) {
                    std::memcpy(next + entry * size, filler.data(), filler.size());
                }
            } else {
                const Scratch whole(rows.count * row * size);
                readRows(source, component, rows, whole.data());
                std::memcpy(next, whole.data() + wanted.first % row * size, static_cast<size_t>(wanted.count * size));
            }
            index += wanted.count;
        }
    }
};

} // namespace

TensorPtr paddedComponents(const TensorPtr& values, const std::vector<Shape>& components, double value) {
    Shape shape{std::ssize(components)};
    if (components.front().empty()) {
        return reshaped(values, shape);
    }
    const auto stack =
        std::make_shared<DenseStack>(DenseStack{Engine(moduleFolder()), values->dtype(), value, components});
    stack->padded = components.front();
    int64_t start = 0;
    for (const Shape& component : components) {
        stack->starts.push_back(start);
        start += elementCount(component);
        std::ranges::transform(stack->padded, component, stack->padded.begin(), std::ranges::max);
    }
    shape.insert(shape.end(), stack->padded.begin(), stack->padded.end());
    return makeTensor(values->dtype(), shape, makeKey("stacked", values->key(), components, value), [=](Job& job) {
        return Reader{
            [stack, source = values->prepare(job), filler = readAll(job, *constantFiller(stack->dtype, stack->value))](
                Range range, std::byte* out) { stack->read(source, filler, range, out); }};
    });
}

TensorPtr componentLengths(const std::vector<Shape>& components, std::optional<size_t> dimension) {
    std::vector<int64_t> lengths;
    for (const Shape& component : components) {
        if (dimension) {
            lengths.push_back(component[*dimension]);
        } else {
            lengths.insert(lengths.end(), component.begin(), component.end());
        }
    }
    const Shape shape =
        dimension ? Shape{std::ssize(components)} : Shape{std::ssize(components), std::ssize(components.front())};
    const auto* bytes = reinterpret_cast<const char*>(lengths.data());
    return memoryTensor(DType::I64, shape, std::string(bytes, bytes + lengths.size() * sizeof(int64_t)));
}

} // namespace ws
