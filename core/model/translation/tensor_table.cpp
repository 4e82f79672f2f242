#include "model/translation/tensor_table.h"

#include "tensor/layout.h"

namespace ws {

Shape DecoderTensor::shapeIn(const Decoder& decoder) const {
    return Architecture::withSizes(familyOf(decoder.type), decoder.axes()).shapeOf(dimensions, 0);
}

std::string withoutBase(const std::string& name) {
    return name.starts_with("model.") || name.starts_with("transformer.") ? name.substr(name.find('.') + 1) : name;
}

bool isLeftOver(const Weight& weight) {
    return weight.name.ends_with("rotary_emb.inv_freq") || weight.name.ends_with(".attn.bias") ||
           weight.name.ends_with(".attn.masked_bias") || weight.role == Role::Optimizer || weight.role == Role::Ema ||
           (weight.role == Role::Buffer && isQuantizationSideData(weight.name));
}

bool isRotaryTable(const Weight& weight) {
    return weight.name == "rope_freqs.weight" || weight.name.ends_with("rope.freqs");
}

void requireFit(const Weight& weight, const DecoderTensor& tensor, const Decoder& decoder, bool isTransposed) {
    Shape shape = tensor.shapeIn(decoder);
    if (isTransposed) {
        std::ranges::reverse(shape);
    }
    if (weight.values->shape() != shape || weight.values->elements() == 0 || !isWideFloat(weight.values->dtype()) ||
        weight.isNested()) {
        refuse("'{}' is {} of {} where its config calls for {} floats", weight.name,
               formatShape(weight.values->shape()), weight.typeName(), formatShape(shape));
    }
}

std::vector<DecoderTensor> decoderTensors(const Json& config, bool hasHead) {
    const std::optional<Architecture> architecture = Architecture::of(config);
    if (!architecture) {
        refuse("its architecture is not described");
    }
    const Family& family = architecture->family();
    const bool pairsRows = isTrue(&family.fact("/gguf/pairs_rows"));
    std::vector<DecoderTensor> tensors;
    for (const TensorRow& row : family.rows) {
        if (row.part.block == Block::Head && !hasHead) {
            continue;
        }
        const auto add = [&](bool isBias) {
            for (int64_t layer = 0, depth = architecture->depthOf(row.stack); layer < depth; ++layer) {
                const auto nameIn = [&](Naming naming) {
                    return family.moduleName(row, layer, naming) + (isBias ? ".bias" : ".weight");
                };
                if (architecture->hasRow(row, layer)) {
                    tensors.push_back({nameIn(Naming::Gguf), nameIn(Naming::Meta), nameIn(Naming::Transformers),
                                       row.part, TensorMatch{&row, isBias}.dimensions(false),
                                       row.isTransposed && !isBias,
                                       pairsRows && (row.part.slot == Slot::Query || row.part.slot == Slot::Key)});
                }
            }
        };
        add(false);
        if (!row.bias.empty() && architecture->holds(row.bias)) {
            add(true);
        }
    }
    return tensors;
}

std::string transformersNameOf(std::string_view type, const std::string& ggmlName) {
    const Family& family = familyOf(type);
    const std::optional<TensorMatch> match = family.match(ggmlName, Naming::Gguf);
    if (!match || !isTrue(&family.fact("/gguf/translated"))) {
        return {};
    }
    return family.moduleName(*match->row, match->layer, Naming::Transformers) + (match->isBias ? ".bias" : ".weight");
}

TensorPtr withHalvesApart(const TensorPtr& tensor, int64_t headSize) {
    const int64_t rows = tensor->shape().front();
    const int64_t columns = tensor->elements() / rows;
    return reshaped(
        stridedView(tensor, {rows / headSize, 2, headSize / 2, columns}, {headSize * columns, columns, 2 * columns, 1}),
        tensor->shape());
}

TensorPtr withRowsPaired(const TensorPtr& tensor, int64_t headSize) {
    const int64_t rows = tensor->shape().front();
    const int64_t columns = tensor->elements() / rows;
    return reshaped(stridedView(tensor, {rows / headSize, headSize / 2, 2, columns},
                                {headSize * columns, columns, headSize / 2 * columns, 1}),
                    tensor->shape());
}

} // namespace ws
