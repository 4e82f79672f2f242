#include "formats/pytorch/numpy_values.h"

#include "base/unicode.h"
#include "formats/npy.h"

namespace ws {

std::string numpyTypeOf(const PickleValue& dtype) {
    // A dtype is a call with its code, such as "f4", and has the byte order second in its state.
    if (dtype.calledName() != "numpy.dtype" || dtype.arguments->items.empty() || dtype.state == nullptr ||
        dtype.state->items.size() < 2) {
        return "";
    }
    constexpr size_t longestCode = 4;
    return fmt::format("{}{}", dtype.state->items[1]->text.substr(0, 1),
                       dtype.arguments->items[0]->text.substr(0, longestCode));
}

std::string fromLatin1(std::string_view utf8) {
    std::string bytes;
    for (size_t at = 0; at < utf8.size();) {
        const std::string_view character = characterAt(utf8, at);
        at += character.size();
        bytes += static_cast<char>(codePointOf(character));
    }
    return bytes;
}

TensorPtr PickledArrays::read(const PickleValue& value) {
    const std::string_view function = value.calledName();
    const bool hasState = function.ends_with(".multiarray._reconstruct") && value.state != nullptr;
    if (!function.starts_with("numpy.") || (!hasState && !function.ends_with("._frombuffer"))) {
        return nullptr;
    }
    // (version, shape, dtype, is column-major, bytes), or from protocol 5 on (bytes, dtype, shape, order).
    const auto& fields = hasState ? value.state->items : value.arguments->items;
    if (fields.size() != (hasState ? 5 : 4)) {
        return nullptr;
    }
    const auto shape = fields[hasState ? 1 : 2]->sizes();
    const NumpyArray array{numpyTypeOf(*fields[hasState ? 2 : 1]), shape.value_or(Shape()),
                           hasState ? fields[3]->integer != 0 : fields[3]->text == "F"};
    if (!shape || array.elementType() == nullptr) {
        return nullptr;
    }
    const TensorPtr bytes = bytesIn(*fields[hasState ? 4 : 0]);
    return bytes->elements() == array.bytes() ? array.over(bytes, 0) : nullptr;
}

TensorPtr PickledArrays::bytesIn(const PickleValue& data) {
    const bool isEncoded = data.isEncodedBytes();
    const PickleValue& text = isEncoded ? *data.arguments->items[0] : data;
    TensorPtr& copy = copies_[&text];
    if (!copy) {
        std::string bytes = isEncoded ? fromLatin1(text.text) : std::string(text.text);
        const Shape shape{std::ssize(bytes)};
        copy = memoryTensor(DType::U8, shape, std::move(bytes));
    }
    return copy;
}

} // namespace ws
