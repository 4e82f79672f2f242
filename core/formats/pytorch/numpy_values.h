#pragma once

#include "formats/pytorch/pickle.h"
#include "tensor/tensor.h"

#include <unordered_map>

namespace ws {

/// A dtype's byte order and code, such as "<f4". Empty for anything else.
std::string numpyTypeOf(const PickleValue& dtype);

/// Protocol 2 has no bytes, so Python 3 writes each as the character of the same number.
std::string fromLatin1(std::string_view utf8);

/// Reads the NumPy arrays that a pickle holds within itself.
class PickledArrays {
public:
    /// Null unless `value` is an array of numbers.
    TensorPtr read(const PickleValue& value);

private:
    TensorPtr bytesIn(const PickleValue& data);

    /// Many arrays can name one string of bytes, which is copied once.
    std::unordered_map<const PickleValue*, TensorPtr> copies_;
};

} // namespace ws
