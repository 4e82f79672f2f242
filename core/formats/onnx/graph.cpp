#include "formats/onnx/graph.h"

#include "formats/onnx/tensor_proto.h"
#include "formats/refusals.h"

#include <set>

namespace ws::onnx {
namespace {

// The numbers that onnx.proto gives the fields.
enum ModelField : uint8_t { Producer = 2, ProducerVersion = 3, ModelGraph = 7, ModelMetadata = 14, Functions = 25 };
enum GraphField : uint8_t { Nodes = 1, Initializers = 5, FunctionNodes = 7, SparseInitializers = 15 };
enum NodeField : uint8_t { Inputs = 1, Outputs = 2, NodeName = 3, Operator = 4, Attributes = 5, NodeMetadata = 9 };
enum AttributeField : uint8_t { AttributeName = 1, Integer = 3, TensorValue = 5, Subgraph = 6, Subgraphs = 11 };

class GraphReader {
public:
    GraphReader(Job& job, const InputFilePtr& file, Container& container)
        : input_(job, {file, 0, file->size()}), tensors_(input_, file->path(), container), container_(container),
          path_(file->path()) {}

    Graph read() {
        input_.fields([this](int field) {
            if (field == ModelGraph || field == Functions) {
                readScope(std::nullopt, field == Functions ? FunctionNodes : Nodes);
            } else if (field == Producer || field == ProducerVersion) {
                note({field == Producer ? "producer_name" : "producer_version", input_.text()});
            } else if (field == ModelMetadata) {
                note(readEntry());
            }
        });
        // A subgraph may name what its parent defines further on in the file.
        std::ranges::stable_sort(wirings_, {}, &Wiring::scope);
        std::ranges::for_each(wirings_, std::bind_front(&GraphReader::connect, this));
        return std::move(graph_);
    }

private:
    struct Scope {
        std::optional<size_t> outer;
        std::map<std::string, size_t> constants{};
    };

    struct Wiring {
        size_t scope;
        size_t node = 0;
        std::vector<std::string> inputs{};
        std::string output{}; ///< The first
    };

    void note(const std::array<std::string, 2>& entry) {
        if (std::ssize(container_.savedValues) < limits::ggufKeys) {
            container_.savedValues.push_back({entry[0], entry[1]});
        }
    }

    std::array<std::string, 2> readEntry() {
        std::array<std::string, 2> entry;
        input_.message([&](int part) { entry.at(part == 1 ? 0 : 1) = input_.text(); });
        return entry;
    }

    void requireRoom() const {
        if (std::ssize(graph_.nodes) + std::ssize(graph_.constants) + std::ssize(scopes_) > limits::tensors) {
            failAt(path_, "it passes the limit of {} operators and tensors; save a part of it.",
                   formatCount(limits::tensors));
        }
    }

    void add(size_t scope, Constant constant) {
        requireRoom();
        if (!constant.values) {
            return;
        }
        scopes_[scope].constants[constant.name] = graph_.constants.size();
        // Two subgraphs may use one name.
        while (!names_.insert(constant.name).second) {
            constant.name += fmt::format("#{}", graph_.constants.size());
        }
        graph_.constants.push_back(std::move(constant));
    }

    void readScope(std::optional<size_t> outer, int nodesField) {
        requireRoom();
        const size_t scope = scopes_.size();
        scopes_.push_back({outer});
        input_.message([&](int field) {
            if (field == nodesField) {
                readNode(scope);
            } else if (nodesField == Nodes && (field == Initializers || field == SparseInitializers)) {
                add(scope, field == Initializers ? tensors_.dense() : tensors_.sparse());
            }
        });
    }

    void readNode(size_t scope) {
        requireRoom();
        Node node;
        Wiring wiring{scope};
        Constant value;
        input_.message([&](int field) {
            if (field == Inputs) {
                wiring.inputs.push_back(input_.text());
            } else if (field == Outputs && wiring.output.empty()) {
                wiring.output = input_.text();
            } else if (field == NodeName || field == Operator) {
                (field == NodeName ? node.name : node.type) = input_.text();
            } else if (field == Attributes) {
                readAttribute(scope, node, value);
            } else if (field == NodeMetadata) {
                const auto [key, text] = readEntry();
                node.scopes = key == "pkg.torch.onnx.name_scopes" ? text : node.scopes;
            }
        });
        if (node.type == "Constant") {
            value.name = wiring.output;
            value.isInitializer = false;
            add(scope, std::move(value));
            return;
        }
        wiring.node = graph_.nodes.size();
        wirings_.push_back(std::move(wiring));
        graph_.nodes.push_back(std::move(node));
    }

    void readAttribute(size_t scope, Node& node, Constant& value) {
        std::string name;
        input_.message([&](int field) {
            if (field == AttributeName) {
                name = input_.text();
            } else if (field == Integer) {
                node.integers[name] = input_.integer();
            } else if (field == TensorValue) {
                value = tensors_.dense();
            } else if (field == Subgraph || field == Subgraphs) {
                readScope(scope, Nodes);
            }
        });
    }

    std::optional<size_t> find(std::optional<size_t> scope, const std::string& name) const {
        for (; scope && !name.empty(); scope = scopes_[*scope].outer) {
            if (const auto found = scopes_[*scope].constants.find(name); found != scopes_[*scope].constants.end()) {
                return found->second;
            }
        }
        return std::nullopt;
    }

    void connect(const Wiring& wiring) {
        Node& node = graph_.nodes[wiring.node];
        std::ranges::transform(wiring.inputs, std::back_inserter(node.inputs),
                               [&](const std::string& name) { return find(wiring.scope, name); });
        if (const std::optional<size_t> first = node.constant(0);
            first && isOneOf(node.type, {"Identity", "Cast", "QuantizeLinear", "DequantizeLinear"})) {
            scopes_[wiring.scope].constants[wiring.output] = *first;
            if (node.type == "Identity" && isOneOf(lastPart(wiring.output), {"weight", "bias"})) {
                graph_.constants[*first].secondNames.push_back(wiring.output);
            }
        }
    }

    ProtobufReader input_;
    TensorProtoReader tensors_;
    Container& container_;
    fs::path path_;
    Graph graph_;
    std::vector<Scope> scopes_;
    std::vector<Wiring> wirings_;
    std::set<std::string> names_;
};

} // namespace

Graph readGraph(Job& job, const InputFilePtr& file, Container& container) {
    return GraphReader(job, file, container).read();
}

} // namespace ws::onnx
