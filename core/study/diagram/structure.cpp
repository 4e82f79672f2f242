#include "study/diagram/structure.h"

#include "model/counts.h"
#include "model/dimensions.h"
#include "study/diagram/flow_order.h"
#include "study/operations.h"

#include <span>

namespace ws {
namespace {

void appendWeights(const NameNode& node, WeightList& weights) {
    weights.insert(weights.end(), node.weights.begin(), node.weights.end());
    for (const NameNode& child : node.children) {
        appendWeights(child, weights);
    }
}

/// As diagrams of convolutional networks do.
void joinBatchNorms(const Model& model, const FlowOrder& order, NameNode& node) {
    std::vector<NameNode> joined;
    for (NameNode& child : node.children) {
        if (!joined.empty() && joined.back().isModule() && joined.back().experts.empty() && order.isBatchNorm(child) &&
            model.weights[joined.back().weights.front()].role == Role::Convolution) {
            appendWeights(child, joined.back().weights);
        } else {
            joined.push_back(std::move(child));
        }
    }
    node.children = std::move(joined);
}

/// "q_proj" for "self_attn.q_proj", where the block's title says the rest.
void shortenNames(NameNode& block) {
    const std::string& first = block.children.front().name;
    for (size_t dot = first.find('.'); dot != std::string::npos; dot = first.find('.')) {
        const std::string prefix = first.substr(0, dot + 1);
        if (!std::ranges::all_of(block.children, [&](const NameNode& child) {
                return child.name.starts_with(prefix) && !parseSize(child.name.substr(dot + 1));
            })) {
            return;
        }
        for (NameNode& child : block.children) {
            child.name.erase(0, prefix.size());
        }
    }
}

/// For a node that takes the place of its container.
void nameAfter(const NameNode& container, bool isList, NameNode& node) {
    node.name = node.name == container.name && !container.number ? node.name : container.name + "." + node.name;
    node.list = isList ? container.name : "";
    node.number = isList ? node.number : container.number;
}

/// Takes out the containers that say nothing: lists, wrappers such as "model", and those of one child.
void dissolveContainers(NameNode& node) {
    const auto trunks = std::ranges::count_if(node.children, &NameNode::holdsLayers);
    const bool isOnlyOfComponent = node.kind == NameNode::Kind::Component && node.children.size() == 1;
    std::vector<NameNode> kept;
    for (NameNode& child : node.children) {
        const bool isContainer = child.kind == NameNode::Kind::Container;
        const bool isList =
            isContainer && !child.number &&
            std::ranges::all_of(child.children, [](const NameNode& each) { return each.number && each.list.empty(); });
        const bool isWrapper =
            isContainer && !child.number && ((trunks == 1 && child.holdsLayers()) || isOnlyOfComponent);
        const bool isLone = isContainer && child.children.size() == 1 && child.children.front().isModule();
        if (!isList && !isWrapper && !isLone) {
            kept.push_back(std::move(child));
            continue;
        }
        child.children.front().link = child.link;
        for (NameNode& inner : child.children) {
            if (isList || isLone) {
                nameAfter(child, isList, inner);
            }
            kept.push_back(std::move(inner));
        }
    }
    node.children = std::move(kept);
}

/// The blocks of diffusers' U-Nets take from these two lists in turn.
void interleaveLists(NameNode& node) {
    const auto alternates = [](const NameNode& child) { return isOneOf(child.list, {"resnets", "attentions"}); };
    const auto first = std::ranges::find_if(node.children, alternates);
    std::ranges::stable_sort(first, std::find_if_not(first, node.children.end(), alternates), {}, &NameNode::number);
}

void arrangeNode(const Model& model, const FlowOrder& order, NameNode& node) {
    if (node.children.empty()) {
        return;
    }
    for (NameNode& child : node.children) {
        arrangeNode(model, order, child);
    }
    order.sort(node);
    if (node.kind == NameNode::Kind::Block) {
        shortenNames(node);
        return;
    }
    joinBatchNorms(model, order, node);
    dissolveContainers(node);
    interleaveLists(node);
}

/// Nodes of one form, which one block stands for.
using Instances = std::vector<const NameNode*>;

class BlockBuilder {
public:
    BlockBuilder(const Model& model, const Operations& operations, bool foldsLayers)
        : model_(model), operations_(operations), foldsLayers_(foldsLayers) {}

    StructureBlock build(const Instances& nodes) const {
        const NameNode& first = *nodes.front();
        StructureBlock block{.label = first.name, .part = first.part, .link = first.link};
        for (const NameNode* node : nodes) {
            appendWeights(*node, block.instances.emplace_back());
        }
        if (first.isModule()) {
            describeModule(block, first);
            return block;
        }
        std::vector<Instances> columns(first.children.size());
        for (const NameNode* node : nodes) {
            for (size_t child = 0; child < columns.size(); ++child) {
                columns[child].push_back(&node->children[child]);
            }
        }
        block.children = fold(columns);
        gatherOverflow(block);
        addUp(block);
        block.isSection = first.number || !std::ranges::all_of(block.children, &StructureBlock::isModule);
        if (first.kind == NameNode::Kind::Block && first.part.block == Block::Experts) {
            addExperts(block, nodes);
        }
        return block;
    }

private:
    void describeModule(StructureBlock& block, const NameNode& first) const {
        const Weight& main = model_.weights[first.weights.front()];
        const int64_t experts = expertCountOf(first);
        block.shape = (first.experts.empty() ? "" : fmt::format("{} × ", experts)) + formatShape(main.values->shape());
        const auto isNorm = [&](size_t index) { return model_.weights[index].role == Role::Norm; };
        block.shape += main.role == Role::Convolution && std::ranges::any_of(first.weights, isNorm) ? " + BN" : "";
        block.isTied = first.isTiedHead || !main.tiedTo.empty();
        block.operations = first.isTiedHead ? 2 * main.values->elements() : 0;
        for (const size_t index : first.isTiedHead ? WeightList() : block.weights()) {
            const Weight& weight = model_.weights[index];
            block.parameters = checkedAdd(block.parameters, parametersIn(weight));
            block.bytes = checkedAdd(block.bytes, weight.tiedTo.empty() ? weight.storedBytes() : 0);
            addOperations(block, operations_.byWeight[index]);
        }
    }

    static void addOperations(StructureBlock& block, std::optional<int64_t> count) {
        block.operations =
            block.operations && count ? std::optional(checkedAdd(*block.operations, *count)) : std::nullopt;
    }

    static void addUp(StructureBlock& group) {
        group.operations = 0;
        for (const StructureBlock& child : group.children) {
            group.parameters = checkedAdd(group.parameters, child.parameters);
            group.bytes = checkedAdd(group.bytes, child.bytes);
            addOperations(group, child.operations);
        }
    }

    /// A file of unrelated tensors may have any number.
    static void gatherOverflow(StructureBlock& group) {
        constexpr ptrdiff_t mostChildren = 300;
        if (std::ssize(group.children) <= mostChildren + 1) {
            return;
        }
        StructureBlock rest{.shape = "of any shape"};
        std::move(group.children.begin() + mostChildren, group.children.end(), std::back_inserter(rest.children));
        group.children.resize(mostChildren);
        rest.label = formatCount(std::ssize(rest.children)) + " more blocks";
        addUp(rest);
        WeightList& weights = rest.instances.emplace_back();
        for (const StructureBlock& child : std::exchange(rest.children, {})) {
            std::ranges::copy(child.weights(), std::back_inserter(weights));
        }
        group.children.push_back(std::move(rest));
    }

    int64_t expertCountOf(const NameNode& module) const {
        const Shape& shape = model_.weights[module.weights.front()].values->shape();
        return !module.experts.empty() ? std::ssize(std::set(module.experts.begin(), module.experts.end()))
               : shape.size() == 3     ? shape.front()
                                       : 0;
    }

    void addExperts(StructureBlock& block, const Instances& nodes) const {
        constexpr int64_t mostExperts = 4096;
        for (const NameNode& module : nodes.front()->children) {
            block.experts = std::max(block.experts, expertCountOf(module));
        }
        block.experts = block.experts <= mostExperts ? block.experts : 0;
        const auto experts = static_cast<size_t>(block.experts);
        block.expertWeights.resize(nodes.size() * experts);
        for (size_t row = 0; row < nodes.size(); ++row) {
            const std::span cells = std::span(block.expertWeights).subspan(row * experts, experts);
            for (const NameNode& module : nodes[row]->children) {
                // A recipe may have left gaps in their numbers.
                const std::set<int64_t> distinct(module.experts.begin(), module.experts.end());
                const std::vector<int64_t> numbers(distinct.begin(), distinct.end());
                for (size_t at = 0; at < module.experts.size() && numbers.size() <= experts; ++at) {
                    const auto cell = std::ranges::lower_bound(numbers, module.experts[at]) - numbers.begin();
                    cells[static_cast<size_t>(cell)].push_back(module.weights[at]);
                }
                for (WeightList& cell : numbers.empty() && expertCountOf(module) > 0 ? cells : cells.first(0)) {
                    cell.push_back(module.weights.front());
                }
            }
        }
    }

    /// Equal for nodes with the same modules and shapes, whatever their types.
    Key formOf(const NameNode& node) const {
        KeyBuilder form;
        form.add(node.kind);
        form.add(node.experts.size());
        for (const size_t index : node.weights) {
            form.add(model_.weights[index].values->shape());
        }
        for (const NameNode& child : node.children) {
            form.add(child.name);
            form.add(child.list);
            form.add(formOf(child));
        }
        return form.finish();
    }

    /// The length and count of the repeats that cover most from the first form on.
    static std::pair<size_t, size_t> longestRepetition(std::span<const std::optional<Key>> forms) {
        constexpr size_t longestPattern = 12;
        std::pair<size_t, size_t> best{1, 1};
        for (size_t period = 1; period <= longestPattern; ++period) {
            size_t end = period;
            while (end < forms.size() && forms[end] && forms[end] == forms[end - period]) {
                ++end;
            }
            if (const size_t count = end / period; count > 1 && count * period > best.first * best.second) {
                best = {period, count};
            }
        }
        return best;
    }

    std::vector<StructureBlock> fold(std::span<const Instances> columns) const {
        std::vector<std::optional<Key>> forms;
        for (const Instances& column : columns) {
            const NameNode& node = *column.front();
            forms.push_back(foldsLayers_ && node.number ? std::optional(makeKey("entry", node.list, formOf(node)))
                                                        : std::nullopt);
        }
        std::vector<StructureBlock> blocks;
        for (size_t at = 0; at < columns.size();) {
            const auto [period, count] = longestRepetition(std::span(forms).subspan(at));
            const std::span run = columns.subspan(at, period * count);
            blocks.push_back(count == 1 ? build(run.front()) : buildRepeated(run, period));
            at += run.size();
        }
        return blocks;
    }

    StructureBlock buildRepeated(std::span<const Instances> run, size_t period) const {
        std::vector<Instances> pattern(period);
        for (size_t instance = 0; instance < run.front().size(); ++instance) {
            for (size_t at = 0; at < run.size(); ++at) {
                pattern[at % period].push_back(run[at][instance]);
            }
        }
        const NameNode& first = *run.front().front();
        StructureBlock block{.link = first.link, .isSection = true};
        if (period == 1) {
            block = build(pattern.front());
        } else {
            block.children = fold(pattern);
            block.instances.resize(pattern.front().size());
            for (size_t at = 0; at < block.instances.size() * period; ++at) {
                appendWeights(*pattern[at % period][at / period], block.instances[at / period]);
            }
            for (StructureBlock& child : block.children) {
                child.label += ", …";
            }
            addUp(block);
        }
        block.repeats = static_cast<int64_t>(run.size() / period);
        block.label = fmt::format("{}{}{}–{}", first.list, first.list.empty() ? "" : ".", first.number.value_or(0),
                                  run.back().front()->number.value_or(0));
        return block;
    }

    const Model& model_;
    const Operations& operations_;
    bool foldsLayers_;
};

bool holdsExperts(const StructureBlock& block) {
    return block.experts > 0 || std::ranges::any_of(block.children, holdsExperts);
}

} // namespace

WeightList StructureBlock::weights() const {
    WeightList all;
    for (const WeightList& instance : instances) {
        all.insert(all.end(), instance.begin(), instance.end());
    }
    return all;
}

std::string ModelStructure::figuresOf(const StructureBlock& block) const {
    std::string text =
        block.isTied ? "tied weights"
                     : fmt::format("{} parameters{}, {}", formatShortCount(block.parameters),
                                   &block == &root ? "" : " (" + formatPercent(block.parameters, root.parameters) + ")",
                                   formatBytes(block.bytes));
    if (block.operations > 0) {
        text += fmt::format(", {} operations a {}", formatShortCount(block.operations.value_or(0)), operationsPer);
    }
    return text;
}

StructurePtr structureOf(Job& job, const ModelPtr& model, bool foldsLayers) {
    const Operations operations = operationsOf(job, *model);
    const FlowOrder order(*model);
    NameNode tree = buildNameTree(*model, operations.tiedHead);
    job.throwIfCancelled();
    arrangeNode(*model, order, tree);
    ModelStructure structure{model, BlockBuilder(*model, operations, foldsLayers).build({&tree}), operations.per,
                             statedDimensions(*model)[Dimension::ActiveExperts], !order.isDescribed()};
    // A token of the text does not pass through a tower.
    structure.root.operations = structure.root.operations ? std::optional(operations.count) : std::nullopt;
    structure.hasExperts = holdsExperts(structure.root);
    return std::make_shared<const ModelStructure>(std::move(structure));
}

} // namespace ws
