#include "formats/onnx/reader.h"

#include "formats/onnx/quantized_weights.h"
#include "tensor/layout.h"

#include <set>

namespace ws {
namespace onnx {
namespace {

/// What the operators make of one constant.
struct Usage {
    bool isWeight = false;  ///< Of a layer
    bool isOperand = false; ///< Of arithmetic, and so perhaps a bias, a table or a mask
    bool isSetting = false;
    bool isSideData = false;
    bool isTable = false;
    std::set<std::string_view> layers;
    const Node* product = nullptr; ///< The matrix product that has it on the right
};

bool takesSetting(const Node& node, size_t input) {
    return isOneOf(node.type, {"Resize", "Upsample", "Clip", "Range", "Pad", "Where", "Pow", "Equal", "Less", "Greater",
                               "RotaryEmbedding", "GroupQueryAttention"}) ||
           (node.type == "BatchNormalization" && input >= 3) || (input > 0 && node.type.ends_with("uantizeLinear"));
}

bool isLayer(const std::string& type) {
    return std::ranges::any_of(
        std::array{"MatMul", "Gemm", "Conv", "Norm", "LSTM", "GRU", "RNN", "PRelu", "Attention", "Bias", "MoE"},
        [&](const char* word) { return contains(type, word); });
}

std::vector<Usage> usagesIn(const Graph& graph) {
    std::vector<Usage> usages(graph.constants.size());
    for (const Node& node : graph.nodes) {
        for (size_t input = 0; input < node.inputs.size(); ++input) {
            const std::optional<size_t> constant = node.inputs[input];
            if (!constant ||
                (input == 0 && isOneOf(node.type, {"Identity", "Cast", "QuantizeLinear", "DequantizeLinear"}))) {
                continue;
            }
            Usage& usage = usages[*constant];
            (takesSetting(node, input) ? usage.isSetting
             : isLayer(node.type)      ? usage.isWeight
                                       : usage.isOperand) = true;
            usage.isTable = usage.isTable || (input == 0 && node.type == "Gather");
            if (isLayer(node.type)) {
                usage.layers.insert(node.name);
            }
            if (contains(node.type, "MatMul") && input == (node.type == "QLinearMatMul" ? 3 : 1) &&
                usage.product == nullptr) {
                usage.product = &node;
            }
        }
    }
    return usages;
}

/// An exporter makes up a name for what it has computed from the model's tensors.
bool isMadeUp(const std::string& name) {
    return name.starts_with("onnx::") || name.starts_with("val_") || contains(name, "Constant") || parseSize(name);
}

/// The PyTorch module that an operator came from, with a dot at the end. Empty if nothing tells.
std::optional<std::string> moduleOfNode(const Node& node) {
    // "['', 'layers.0', 'layers.0.fc', 'linear']"
    if (const std::vector<std::string> quoted = split(node.scopes, '\''); quoted.size() >= 5) {
        const std::string& module = quoted.end()[-4];
        return quoted.end()[-2].starts_with("linear") ? std::optional(module.empty() ? "" : module + ".")
                                                      : std::nullopt;
    }
    if (!node.name.starts_with('/')) {
        return std::nullopt;
    }
    // "/blocks/blocks.0/fc/MatMul", in which a list is named again with each item.
    const std::vector<std::string> parts = split(node.name.substr(1), '/');
    std::string module;
    for (size_t index = 0; index + 1 < parts.size(); ++index) {
        module += parts[index + 1].starts_with(parts[index] + ".") ? "" : parts[index] + ".";
    }
    return module;
}

class TensorLister {
public:
    TensorLister(const Graph& graph, Checkpoint& checkpoint)
        : graph_(graph), checkpoint_(checkpoint), usages_(usagesIn(graph)), quantized_(findQuantizedWeights(graph)) {
        for (const Constant& constant : graph.constants) {
            names_.insert(constant.name);
        }
        for (const auto& weight : quantized_) {
            for (const size_t position : weight.second.sideData) {
                usages_[position].isSideData = true;
            }
        }
    }

    void listAll(Job& job) {
        for (size_t position = 0; position < usages_.size(); ++position) {
            const Constant& constant = graph_.constants[position];
            // A graph has thousands of small constants that say how to reshape.
            const bool isNoteworthy = constant.isInitializer || quantized_.contains(position) ||
                                      (isFloat(constant.values->dtype()) && constant.values->elements() > 1);
            if (isNoteworthy && !usages_[position].isSideData) {
                list(position);
            }
        }
        if (!doubtful_.empty()) {
            checkpoint_.container.doubt(
                fmt::format("The counts are uncertain, since the graph does not tell whether these "
                            "constants are parameters, and they are not counted: {}.",
                            listSome(doubtful_)));
        }
        noteCopiesOfTables(job);
        if (!rewritten_.empty()) {
            checkpoint_.container.doubt(
                fmt::format("The counts may differ from the source model's, since an exporter merges equal tensors, "
                            "copies tied ones and folds norms into convolutions. That may be so of {}.",
                            listSome(rewritten_)));
        }
    }

private:
    /// A tied head is stored again, transposed. Only the start of each is compared.
    void noteCopiesOfTables(Job& job) {
        const auto startOfValues = [&](const Tensor& tensor) {
            std::vector<double> values(static_cast<size_t>(std::min<int64_t>(tensor.elements(), 16)));
            readDoubles(tensor.prepare(job), tensor.dtype(), {0, std::ssize(values)}, values.data());
            return values;
        };
        for (const StoredTensor& product : products_) {
            for (const TensorPtr& values : {product.values, transposed(product.values)}) {
                const auto table = tables_.find(values->shape());
                if (table != tables_.end() && startOfValues(*table->second) == startOfValues(*values)) {
                    rewritten_.push_back(product.name);
                    break;
                }
            }
        }
    }

    void noteRewriting(const StoredTensor& tensor, const Usage& usage) {
        const Tensor& values = *tensor.values;
        const bool isFolded = tensor.name.starts_with("onnx::Conv") || tensor.name.ends_with("weight_bias");
        if (isFolded || usage.layers.size() > 1) {
            rewritten_.push_back(tensor.name);
        }
        if (values.shape().size() == 2 && isFloat(values.dtype()) && values.whyUnreadable().empty()) {
            if (usage.isTable) {
                tables_.emplace(values.shape(), tensor.values);
            } else if (usage.product != nullptr) {
                products_.push_back(tensor);
            }
        }
    }

    void rename(StoredTensor& tensor, const std::string& name) {
        tensor.name = names_.insert(name).second ? name : tensor.name;
    }

    StoredTensor decoded(const Constant& codes, const QuantizedWeight& weight) {
        std::vector<StoredTensor> parts{{"", codes.stored}};
        for (const size_t position : weight.sideData) {
            parts.push_back({parts.size() == 1   ? ".scale"
                             : parts.size() == 2 ? ".zero_point"
                                                 : ".g_idx",
                             graph_.constants[position].stored});
        }
        StoredTensor tensor{.name = codes.name,
                            .values = weight.values
                                          ? weight.values
                                          : undecodedTensor(checkpoint_.container.path, codes.name, weight.shape,
                                                            "its scales or its layout are not understood"),
                            .encoding = makeEncoding(Encoding::Kind::Quantized, weight.type, std::move(parts))};
        for (const std::string_view suffix : {"_quantized", "_Q2", "_Q4", "_Q8", "_Bnb4"}) {
            if (codes.name.ends_with(suffix)) {
                rename(tensor, codes.name.substr(0, codes.name.size() - suffix.size()));
            }
        }
        return tensor;
    }

    /// PyTorch's exporters transpose a linear layer's weight, and lose its name.
    void restoreLinearWeight(StoredTensor& tensor, const Node& product) {
        const std::optional<std::string> module = moduleOfNode(product);
        if (module && isMadeUp(tensor.name) && tensor.values->shape().size() == 2 &&
            !names_.contains(*module + "weight")) {
            rename(tensor, *module + "weight");
            const bool isTransposed =
                !isOneOf(product.type, {"MatMulNBits", "MatMulBnb4"}) && tensor.values->whyUnreadable().empty();
            tensor.values = isTransposed ? transposed(tensor.values) : tensor.values;
        }
    }

    void list(size_t position) {
        const Constant& constant = graph_.constants[position];
        const Usage& usage = usages_[position];
        const auto weight = quantized_.find(position);
        StoredTensor tensor = weight != quantized_.end() ? decoded(constant, weight->second)
                                                         : StoredTensor{constant.name, constant.values};
        if (usage.product != nullptr) {
            restoreLinearWeight(tensor, *usage.product);
        }
        const bool isReal =
            weight != quantized_.end() || constant.typeName.starts_with("float") || constant.typeName == "bfloat16";
        const bool isSeveral = tensor.values->elements() > 1;
        const bool isNamedAsParameter = tensor.name.ends_with("weight") || tensor.name.ends_with("bias");
        const bool isUnclear = usage.isOperand && !usage.isWeight && isMadeUp(tensor.name);
        if (!isReal || !(isSeveral || isNamedAsParameter) || isUnclear ||
            (usage.isSetting && !usage.isWeight && !usage.isOperand)) {
            tensor.use = StoredTensor::Use::Buffer;
        }
        const bool mayBeCodes = !isReal && !isOneOf(constant.typeName, {"int64", "bool"}) &&
                                (constant.name.ends_with("_quantized") ||
                                 (tensor.values->shape().size() > 1 && constant.typeName != "int32"));
        if (isSeveral && (mayBeCodes || (isReal && isUnclear))) {
            doubtful_.push_back(tensor.name);
        }
        if (tensor.use != StoredTensor::Use::Buffer) {
            noteRewriting(tensor, usage);
        }
        checkpoint_.tensors.push_back(tensor);
        for (const std::string& name : constant.secondNames) {
            if (names_.insert(name).second) {
                checkpoint_.tensors.emplace_back(tensor).name = name;
            }
        }
    }

    const Graph& graph_;
    Checkpoint& checkpoint_;
    std::vector<Usage> usages_;
    std::map<size_t, QuantizedWeight> quantized_;
    std::set<std::string> names_;
    std::vector<std::string> doubtful_;
    std::vector<std::string> rewritten_;
    std::map<Shape, TensorPtr> tables_;
    std::vector<StoredTensor> products_;
};

} // namespace
} // namespace onnx

bool isOnnx(std::string_view firstBytes) {
    // A ModelProto starts with its version, a small number in field 1, and then another of its fields.
    return firstBytes.size() > 3 && firstBytes[0] == 0x08 && firstBytes[1] > 0 && firstBytes[1] < 32 &&
           contains("\x12\x1a\x22\x28\x32\x3a\x42\x72", firstBytes.substr(2, 1));
}

void readOnnx(Job& job, const InputFilePtr& file, Checkpoint& checkpoint) {
    const onnx::Graph graph = onnx::readGraph(job, file, checkpoint.container);
    onnx::TensorLister(graph, checkpoint).listAll(job);
}

} // namespace ws
