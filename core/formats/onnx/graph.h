#pragma once

// What an ONNX file says of its constant tensors and of the operators that use them, over all of its subgraphs.

#include "formats/checkpoint.h"

namespace ws::onnx {

struct Constant {
    std::string name;
    TensorPtr values;     ///< Codes of under a byte come one to an element
    TensorPtr stored;     ///< The same, or their bytes
    std::string typeName; ///< "int4"
    bool isInitializer = true;
    std::vector<std::string> secondNames{}; ///< Of weights that the exporter merged into it
};

struct Node {
    std::string type;
    std::string name;
    std::string scopes; ///< PyTorch's list of the modules that it lies in
    /// For each input, its position among the constants, if it is one or stands for one.
    std::vector<std::optional<size_t>> inputs;
    std::map<std::string, int64_t, std::less<>> integers;

    std::optional<size_t> constant(size_t input) const { return input < inputs.size() ? inputs[input] : std::nullopt; }
    int64_t integer(std::string_view attribute, int64_t usual) const {
        const auto found = integers.find(attribute);
        return found != integers.end() ? found->second : usual;
    }
};

struct Graph {
    std::vector<Constant> constants; ///< Their names differ
    std::vector<Node> nodes;
};

/// Adds the files of external data and the model's metadata to the container.
Graph readGraph(Job& job, const InputFilePtr& file, Container& container);

} // namespace ws::onnx
