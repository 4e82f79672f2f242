#include "edit/draft.h"

#include "tensor/cast.h"
#include "tensor/layout.h"

namespace ws {

void Draft::unpack(Weight& weight, std::optional<DType> dtype) {
    if (!weight.packing) {
        if (weight.isQuantized()) {
            decoded.push_back(weight.name);
        }
        weight.encoding = weight.isNested() ? weight.encoding : nullptr;
        return;
    }
    if (weight.conv1d) {
        weight.values = transposed(weight.values);
        weight.reference = transposed(weight.reference);
    }
    weight.values = castTensor(weight.values, dtype.value_or(weight.packing->unpackedType));
    weight.packing = nullptr;
    decoded.push_back(weight.name);
}

} // namespace ws
