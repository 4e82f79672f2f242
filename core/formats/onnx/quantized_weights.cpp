#include "formats/onnx/quantized_weights.h"

#include "tensor/layout.h"
#include "tensor/quantized.h"

#include <unordered_map>

namespace ws::onnx {
namespace {

/// Which inputs of an operator are a weight's codes, scales and zero points.
struct Operands {
    std::string_view type;
    size_t codes;
    size_t scales;
    size_t zeros;
};

constexpr std::array linearOperands{
    Operands{"DequantizeLinear", 0, 1, 2},
    Operands{"QLinearMatMul", 3, 4, 5},
    Operands{"QLinearConv", 3, 4, 5},
    Operands{"QGemm", 3, 4, 5},
    Operands{"DynamicQuantizeMatMul", 1, 2, 3},
    Operands{"MatMulIntegerToFloat", 1, 3, 5},
    Operands{"QAttention", 1, 4, 7},
    Operands{"GatherBlockQuantized", 0, 2, 3},
};

/// With a scale for the tensor, for each index of `axis`, or for each block along it. Null if they do not fit.
TensorPtr dequantized(const TensorPtr& codes, const TensorPtr& scales, const TensorPtr& zeros, int64_t axis,
                      int64_t block, double usualZero = 0) {
    const Shape shape = codes->shape().empty() ? Shape{1} : codes->shape();
    axis += axis < 0 ? std::ssize(shape) : 0;
    Scaling scaling{shape, scales, zeros, zeros ? 0 : usualZero};
    if (block > 0 || scales->elements() != 1) {
        if (axis < 0 || axis >= std::ssize(shape)) {
            return nullptr;
        }
        scaling.group = block > 0 ? Shape(shape.size(), 1) : shape;
        scaling.group[static_cast<size_t>(axis)] = std::max<int64_t>(block, 1);
    }
    Shape layout(shape.size());
    std::ranges::transform(shape, scaling.group, layout.begin(),
                           [](int64_t length, int64_t group) { return ceilDiv(length, std::max<int64_t>(group, 1)); });
    if (scales->elements() != elementCount(layout) || (zeros && zeros->elements() != scales->elements())) {
        return nullptr;
    }
    return reshaped(scaledTensor(reshaped(codes, shape), scaling), codes->shape());
}

/// Unsigned codes from rows of bytes, which may end in padding. Null if the bytes are too few.
TensorPtr rowsOfCodes(const TensorPtr& bytes, int64_t bits, int64_t rows, int64_t columns) {
    const bool fit = bytes && bytes->dtype() == DType::U8 && rows > 0 && columns > 0 &&
                     (bits == 2 || bits == 4 || bits == 8) && bytes->elements() % rows == 0 &&
                     bytes->elements() / rows >= ceilDiv(columns, 8 / bits);
    return fit ? unpackedCodes(reshaped(bytes, {rows, bytes->elements() / rows}), static_cast<int>(bits), columns)
               : nullptr;
}

class WeightFinder {
public:
    explicit WeightFinder(const Graph& graph) : graph_(graph) {
        for (const Constant& constant : graph.constants) {
            byName_.emplace(constant.name, byName_.size());
        }
    }

    std::map<size_t, QuantizedWeight> findAll() {
        for (const Node& node : graph_.nodes) {
            const auto* operands = std::ranges::find(linearOperands, node.type, &Operands::type);
            if (isOneOf(node.type, {"MatMulNBits", "MatMulBnb4"})) {
                addBlocks(node);
            } else if (operands != linearOperands.end()) {
                addLinear(node, node.constant(operands->codes), node.constant(operands->scales),
                          node.constant(operands->zeros));
            }
            if (isOneOf(node.type, {"QLinearConv", "QGemm"})) {
                addBias(node);
            }
        }
        std::ranges::for_each(graph_.nodes, std::bind_front(&WeightFinder::addByNames, this));
        return std::move(found_);
    }

private:
    using Position = std::optional<size_t>;

    TensorPtr valuesAt(Position position) const { return position ? graph_.constants[*position].values : nullptr; }

    void add(size_t codes, QuantizedWeight weight, std::initializer_list<Position> sideData) {
        for (const Position position : sideData) {
            if (position && *position != codes) {
                weight.sideData.push_back(*position);
            }
        }
        found_.emplace(codes, std::move(weight));
    }

    void addLinear(const Node& node, Position codes, Position scales, Position zeros) {
        // A float may be quantized and dequantized on its way, as in training for quantization.
        if (!codes || !scales || isOneOf(graph_.constants[*codes].typeName, {"float32", "float16", "bfloat16"})) {
            return;
        }
        const std::string& type = graph_.constants[*codes].typeName;
        if (node.type == "GatherBlockQuantized" && type == "uint8") {
            addPackedTable(node, *codes);
            return;
        }
        const bool isGather = node.type == "GatherBlockQuantized";
        const int64_t axis = isGather || node.type == "DequantizeLinear"
                                 ? node.integer(isGather ? "quantize_axis" : "axis", 1)
                             : contains(node.type, "Conv") || node.integer("transB", 0) != 0 ? 0
                                                                                             : -1;
        add(*codes,
            {type + "_scaled",
             valuesAt(codes)->shape(),
             dequantized(valuesAt(codes), valuesAt(scales), valuesAt(zeros), axis,
                         node.integer("block_size", isGather ? 128 : 0)),
             {}},
            {scales, zeros});
    }

    /// Its scale is that of the inputs times that of the weights.
    void addBias(const Node& node) {
        const Position bias = node.constant(node.type == "QGemm" ? 6 : 8);
        const TensorPtr ofInputs = valuesAt(node.constant(1));
        const TensorPtr ofWeights = valuesAt(node.constant(4));
        if (bias && ofInputs && ofWeights) {
            const TensorPtr partly = dequantized(valuesAt(bias), ofWeights, nullptr, -1, 0);
            add(*bias,
                {"int32_scaled",
                 valuesAt(bias)->shape(),
                 partly ? dequantized(partly, ofInputs, nullptr, -1, 0) : nullptr,
                 {}},
                {});
        }
    }

    /// Zero points are packed as the codes are, or are floats. Without any, they are the middle code.
    TensorPtr blocksAlongRows(const Node& node, size_t codes, const Shape& shape) const {
        const int64_t bits = node.integer("bits", 4);
        const int64_t block = node.integer("block_size", 128);
        const TensorPtr rows = rowsOfCodes(valuesAt(codes), bits, shape[0], shape[1]);
        const TensorPtr scales = valuesAt(node.constant(2));
        const TensorPtr stored = valuesAt(node.constant(3));
        if (!rows || !scales || block < 1) {
            return nullptr;
        }
        const TensorPtr zeros =
            stored && isFloat(stored->dtype()) ? stored : rowsOfCodes(stored, bits, shape[0], ceilDiv(shape[1], block));
        return stored && !zeros ? nullptr : dequantized(rows, scales, zeros, 1, block, 1 << (bits - 1));
    }

    void addPackedTable(const Node& node, size_t codes) {
        const int64_t bits = std::clamp<int64_t>(node.integer("bits", 4), 1, 8);
        const MatrixSize size = asMatrix(valuesAt(codes)->shape());
        const Shape shape{size.rows, checkedMul(size.columns, 8 / bits)};
        add(codes,
            {fmt::format("uint{}_scaled", bits),
             shape,
             valuesAt(codes)->shape().size() == 2 ? blocksAlongRows(node, codes, shape) : nullptr,
             {}},
            {node.constant(2), node.constant(3)});
    }

    /// These are outputs by inputs, unlike a MatMul's.
    void addBlocks(const Node& node) {
        const Position codes = node.constant(1);
        const Shape shape{node.integer("N", 0), node.integer("K", 0)};
        if (!codes || shape[0] < 1 || shape[1] < 1) {
            return;
        }
        const bool isPlain =
            node.type == "MatMulNBits" && !node.constant(4) && node.integer("weight_prepacked", 0) == 0;
        add(*codes,
            {node.type == "MatMulNBits" ? fmt::format("nbits{}", node.integer("bits", 4)) : "bnb4",
             shape,
             isPlain ? blocksAlongRows(node, *codes, shape) : nullptr,
             {}},
            {node.constant(2), node.constant(3), node.constant(4)});
    }

    /// ONNX Runtime's dynamic quantization applies a weight's scale some operators later, and only names connect them.
    void addByNames(const Node& node) {
        constexpr std::string_view suffix = "_quantized";
        for (const Position codes : node.inputs) {
            const std::string name = codes ? graph_.constants[*codes].name : "";
            const auto sibling = [&](const char* ending) {
                const auto found = byName_.find(name.substr(0, name.size() - suffix.size()) + ending);
                return found != byName_.end() ? Position(found->second) : std::nullopt;
            };
            if (codes && name.ends_with(suffix) && !found_.contains(*codes)) {
                addLinear(node, codes, sibling("_scale"), sibling("_zero_point"));
            }
        }
    }

    const Graph& graph_;
    std::unordered_map<std::string_view, size_t> byName_;
    std::map<size_t, QuantizedWeight> found_;
};

} // namespace

std::map<size_t, QuantizedWeight> findQuantizedWeights(const Graph& graph) {
    return WeightFinder(graph).findAll();
}

} // namespace ws::onnx
