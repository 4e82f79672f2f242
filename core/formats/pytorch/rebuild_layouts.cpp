// The tensors that PyTorch rebuilds from several others: sparse, quantized and nested ones.

#include "base/text.h"
#include "formats/pytorch/jagged.h"
#include "formats/pytorch/rebuild.h"
#include "formats/refusals.h"
#include "tensor/assembled.h"
#include "tensor/cast.h"
#include "tensor/layout.h"
#include "tensor/numbers.h"
#include "tensor/quantized.h"
#include "tensor/sparse.h"

namespace ws {
namespace {

/// The components end to end: as rows where they agree in all but their first dimension, and else flat.
StoredTensor nestedTensor(std::string_view type, DType dtype, const std::vector<TensorPtr>& components,
                          std::vector<StoredTensor> parts) {
    Encoding encoding{Encoding::Kind::Nested, std::string(type), std::move(parts)};
    std::vector<TensorPtr> flat;
    int64_t rows = 0;
    bool stacks = !components.empty();
    for (const TensorPtr& component : components) {
        const Shape& shape = component->shape();
        const Shape& first = components.front()->shape();
        stacks = stacks && !shape.empty() && std::equal(shape.begin() + 1, shape.end(), first.begin() + 1);
        rows = checkedAdd(rows, stacks ? shape[0] : 0);
        encoding.components.push_back(shape);
        flat.push_back(reshaped(component, {component->elements()}));
    }
    TensorPtr values = flat.empty() ? memoryTensor(dtype, {0}, "") : concatenated(flat, 0);
    if (stacks) {
        Shape shape = components.front()->shape();
        shape[0] = rows;
        values = reshaped(values, shape);
    }
    return {.name = "", .values = values, .encoding = std::make_shared<const Encoding>(std::move(encoding))};
}

const PickleValue* keyword(const PickleValue& table, std::string_view name) {
    const PickleValue* value = table.entry(name);
    value = value != nullptr ? value : table.entry(fmt::format("_{}", name));
    return value != nullptr && value->kind != PickleValue::Kind::None ? value : nullptr;
}

} // namespace

// The arguments are (layout, data). The data is (indices, values, shape), after the starts in a compressed layout.
StoredTensor TensorRebuilder::sparse(Arguments arguments) {
    const PickleValue& layout = item(arguments, 0);
    const std::string_view type = lastPart(layout.arguments != nullptr ? item(*layout.arguments, 0).text : layout.text);
    const bool isCompressed = isOneOf(type, {"sparse_csr", "sparse_csc", "sparse_bsr", "sparse_bsc"});
    require(isCompressed || type == "sparse_coo");
    const PickleValue& data = item(arguments, 1);
    const size_t first = isCompressed ? 1 : 0;
    const SparseParts parts{shapeIn(item(data, first + 2)),
                            tensorAt(data, first + 1),
                            tensorAt(data, first),
                            isCompressed ? tensorAt(data, 0) : nullptr,
                            type.ends_with('c'),
                            type.starts_with("sparse_b")};
    // Strides of zero could make a few bytes stand for more entries than can ever be read.
    constexpr int64_t mostRepeats = 1024;
    const int64_t mostElements = checkedMul(largestStorage_ + 1, mostRepeats);
    require(parts.values->elements() <= mostElements && parts.indices->elements() <= mostElements &&
            (!isCompressed || parts.starts->elements() <= mostElements) && !parts.indices->shape().empty() &&
            parts.indices->shape().back() <= mostElements);
    const TensorPtr values =
        denseTensor(parts, fmt::format("{}: the sparse tensor '{}' has an index out of range or order; save it again.",
                                       path_.string(), name_));
    require(values != nullptr);
    std::vector<StoredTensor> stored{{".indices", parts.indices}, {".values", parts.values}};
    if (isCompressed) {
        stored.push_back({".starts", parts.starts});
    }
    return {.name = "", .values = values, .encoding = makeEncoding(Encoding::Kind::Sparse, type, std::move(stored))};
}

// After the view comes (scheme, scale, zero point), or for a scale per channel (scheme, scales, zero points, axis).
StoredTensor TensorRebuilder::quantized(Arguments arguments) {
    const StorageReference storage = storageIn(item(arguments, 0));
    const std::string type = lowerCase(storage.className.substr(0, storage.className.rfind("Storage")));
    const Shape shape = shapeIn(item(arguments, 2));
    if (!isOneOf(type, {"qint8", "quint8", "qint32"}) || storage.type() == nullptr) {
        StoredTensor tensor =
            withoutValues(shape, fmt::format("Weightscope has no decoder for {}", asUtf8(type))).tensor;
        tensor.encoding = makeEncoding(Encoding::Kind::Quantized, asUtf8(type), {{"", bytesOf(storage)}});
        return tensor;
    }
    const TensorPtr codes = view(arguments, storage.type()->id);
    const PickleValue& quantizer = item(arguments, 4);
    const std::string_view scheme = item(quantizer, 0).globalName();
    Shape folded{1, 1, codes->elements()}; // Before, along and after the axis.
    Scaling scaling;
    if (scheme == "torch.per_tensor_affine") {
        // PyTorch rounds this scale to a float before it multiplies, and not those per channel.
        scaling.scales =
            castTensor(tensorOfNumbers(DType::F64, std::vector{required(item(quantizer, 1).number())}), DType::F32);
        scaling.zeros = tensorOfNumbers(DType::F64, std::vector{required(item(quantizer, 2).number())});
    } else {
        const int64_t axis = required(item(quantizer, 3).size());
        require(scheme.starts_with("torch.per_channel_affine") && axis < std::ssize(shape));
        const auto along = shape.begin() + axis;
        folded = {elementCount({shape.begin(), along}), *along, elementCount({along + 1, shape.end()})};
        scaling.scales = numbersIn(item(quantizer, 1));
        scaling.zeros = numbersIn(item(quantizer, 2));
        require(scaling.scales->elements() == *along && scaling.zeros->elements() == *along);
    }
    scaling.group = {folded[0], 1, folded[2]};
    return {.name = "",
            .values = reshaped(scaledTensor(reshaped(codes, folded), scaling), shape),
            .encoding = makeEncoding(Encoding::Kind::Quantized, type,
                                     {{"", codes}, {".scale", scaling.scales}, {".zero_point", scaling.zeros}})};
}

/// A tensor, or the list that PyTorch saved in its place before version 1.4.
TensorPtr TensorRebuilder::numbersIn(const PickleValue& value) {
    if (value.kind != PickleValue::Kind::Sequence) {
        return nested(value).tensor.values;
    }
    integersRead_ += std::ssize(value.items);
    require(integersRead_ <= limits::pickleInstructions);
    std::vector<double> numbers;
    numbers.reserve(value.items.size());
    for (const PickleValue* number : value.items) {
        numbers.push_back(required(number->number()));
    }
    return tensorOfNumbers(DType::F64, numbers);
}

// The arguments are (buffer, shapes, strides, offsets), with a row of the last three for each component.
StoredTensor TensorRebuilder::stridedNested(Arguments arguments) {
    const TensorPtr buffer = tensorAt(arguments, 0);
    const std::vector<StoredTensor> parts{{".values", buffer},
                                          {".sizes", tensorAt(arguments, 1)},
                                          {".strides", tensorAt(arguments, 2)},
                                          {".offsets", tensorAt(arguments, 3)}};
    const Shape& table = parts[1].values->shape();
    const int64_t count = table.size() == 2 ? table[0] : 0;
    const int64_t rank = table.size() == 2 ? table[1] : 0;
    if (rank > static_cast<int64_t>(limits::rank)) {
        failPastRankLimit(path_, name_, static_cast<size_t>(rank));
    }
    require(parts[2].values->shape() == table && (count == 0 || parts[3].values->elements() == count));
    const std::vector<int64_t> sizes = smallIntegers(*parts[1].values);
    const std::vector<int64_t> strides = smallIntegers(*parts[2].values);
    const std::vector<int64_t> offsets = smallIntegers(*parts[3].values);
    std::vector<TensorPtr> components;
    for (int64_t index = 0; index < count; ++index) {
        const Shape shape(sizes.begin() + index * rank, sizes.begin() + (index + 1) * rank);
        const Shape steps(strides.begin() + index * rank, strides.begin() + (index + 1) * rank);
        const int64_t offset = offsets[static_cast<size_t>(index)];
        const int64_t extent = stridedExtent(shape, steps);
        require(extent <= buffer->elements() - offset);
        components.push_back(stridedView(sliced(buffer, offset, {extent}), shape, steps));
    }
    return nestedTensor("nested_strided", buffer->dtype(), components, parts);
}

// Each component is a stretch of one dimension of the values. With lengths, there may be gaps between them.
StoredTensor TensorRebuilder::jaggedNested(const PickleValue& keywords) {
    std::vector<StoredTensor> parts;
    for (const char* name : {"values", "offsets", "lengths"}) {
        if (const PickleValue* value = keyword(keywords, name)) {
            parts.push_back({fmt::format(".{}", name), nested(*value).tensor.values});
        }
    }
    require(parts.size() >= 2 && parts[0].name == ".values" && parts[1].name == ".offsets");
    const TensorPtr values = parts[0].values;
    const PickleValue* ragged = keyword(keywords, "ragged_idx");
    const auto dimension = static_cast<size_t>(ragged != nullptr ? required(ragged->size()) - 1 : 0);
    const std::vector<int64_t> offsets = smallIntegers(*parts[1].values);
    const std::vector<int64_t> lengths = parts.size() > 2 ? smallIntegers(*parts[2].values) : std::vector<int64_t>();
    require(dimension < values->shape().size() && (parts.size() == 2 || lengths.size() + 1 == offsets.size()));
    const Shape strides = rowMajorStrides(values->shape());
    std::vector<TensorPtr> components;
    for (size_t index = 0; index + 1 < offsets.size(); ++index) {
        Shape shape = values->shape();
        shape[dimension] = parts.size() > 2 ? lengths[index] : offsets[index + 1] - offsets[index];
        require(shape[dimension] >= 0 && offsets[index] + shape[dimension] <= values->shape()[dimension]);
        const TensorPtr span = sliced(values, offsets[index] * strides[dimension], {stridedExtent(shape, strides)});
        components.push_back(stridedView(span, shape, strides));
    }
    StoredTensor tensor = nestedTensor(JaggedEncoding::typeName, values->dtype(), components, parts);
    JaggedEncoding jagged{*tensor.encoding, dimension};
    const PickleValue* cache = keyword(keywords, "metadata_cache");
    for (const char* name : {"min_seqlen", "max_seqlen"}) {
        if (const PickleValue* known = cache != nullptr ? cache->entry(name) : nullptr; known && isTensor(*known)) {
            const Shape shape = nested(*known).tensor.values->shape();
            require(!shape.empty());
            jagged.knownLengths[name] = shape.front();
        }
    }
    const PickleValue* gradient = keyword(keywords, "requires_grad");
    jagged.tracksGradient = gradient != nullptr && gradient->integer != 0;
    tensor.encoding = std::make_shared<const JaggedEncoding>(std::move(jagged));
    return tensor;
}

/// The sizes and offsets of components, which are the only tensors read on opening.
std::vector<int64_t> TensorRebuilder::smallIntegers(const Tensor& tensor) {
    integersRead_ = checkedAdd(integersRead_, tensor.elements());
    if (integersRead_ > limits::tensors) {
        failAt(path_, "its nested tensors pass the limit of {} sizes and offsets; save them padded.",
               formatCount(limits::tensors));
    }
    std::vector<int64_t> integers = readAllIntegers(job_, tensor);
    require(std::ranges::all_of(integers, [](int64_t integer) { return integer >= 0; }));
    return integers;
}

} // namespace ws
