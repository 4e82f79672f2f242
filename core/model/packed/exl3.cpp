// ExLlamaV3 codes tiles of 16 inputs by 16 outputs with a trellis. Its weights are counted, and not decoded.

#include "model/packed/assembly.h"

namespace ws {
namespace {

std::string exl3WeightOf(const StoredTensor& tensor, const TensorPool& pool, const QuantizationSettings& /*settings*/) {
    const bool isCodes = lastPart(tensor.name) == "trellis" && tensor.values->dtype() == DType::I16 &&
                         tensor.values->shape().size() == 3;
    return isCodes && pool.find(siblingOf(tensor.name, "weight")) == nullptr ? siblingOf(tensor.name, "weight") : "";
}

TensorPtr countExl3(Assembly& assembly) {
    constexpr int64_t tile = 16;
    constexpr int64_t padding = 128;
    const std::set<int64_t>& widths = assembly.settings().statedWidths;
    const auto lengthOf = [&](int64_t tiles) {
        const int64_t padded = checkedMul(tiles, tile);
        const auto stated = widths.upper_bound(padded - padding);
        return padded % padding == 0 && !widths.contains(padded) && stated != widths.end() && *stated < padded ? *stated
                                                                                                               : padded;
    };
    const Shape& tiles = assembly.part("trellis")->shape();
    assembly.packing().type = "exl3";
    assembly.setShape({lengthOf(tiles[1]), lengthOf(tiles[0])});
    throw Assembly::CountedOnly();
}

} // namespace

const Scheme exl3Scheme{exl3WeightOf, {"trellis", "suh", "svh", "su", "sv", "mcg", "mul1"}, countExl3};

} // namespace ws
