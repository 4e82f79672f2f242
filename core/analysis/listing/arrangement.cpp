#include "analysis/listing/arrangement.h"

#include <fmt/ranges.h>

namespace ws {
namespace {

struct SortKey {
    std::optional<double> number;
    std::string text;
    size_t node;
};

SortKey keyOf(const Survey& survey, size_t index, size_t node, const Arrangement::Row& row, Ordering ordering) {
    const Weight& weight = survey.model->weights[index];
    switch (ordering.by) {
    case Ordering::By::Elements:
        return {static_cast<double>(weight.values->elements()), formatShape(weight.values->shape()), node};
    case Ordering::By::Type:
        return {0, weight.typeName(), node};
    case Ordering::By::Role:
        return {0, std::string(roleName(weight.role)), node};
    case Ordering::By::Part:
        return {0, nameOfPart(weight.part), node};
    case Ordering::By::Measure:
        return {survey.valueOf(ordering.measure, index), {}, node};
    default:
        return {static_cast<double>(ordering.by == Ordering::By::Bytes ? row.bytes : row.parameters), {}, node};
    }
}

void listFlat(const Survey& survey, Ordering ordering, Arrangement& arrangement) {
    std::vector<SortKey> keys;
    for (size_t weight = 0; weight < arrangement.nodeOfWeight.size(); ++weight) {
        if (const size_t node = arrangement.nodeOfWeight[weight]; arrangement.rows[node].tensors > 0) {
            keys.push_back(keyOf(survey, weight, node, arrangement.rows[node], ordering));
        }
    }
    std::ranges::stable_sort(keys, [&](const SortKey& a, const SortKey& b) {
        if (!a.number || !b.number) {
            return a.number.has_value() && !b.number;
        }
        const auto order = std::tie(*a.number, a.text) <=> std::tie(*b.number, b.text);
        return ordering.isDescending ? std::is_gt(order) : std::is_lt(order);
    });
    for (const SortKey& key : keys) {
        arrangement.rows[key.node].position = arrangement.children.size();
        arrangement.children.push_back(key.node);
    }
    arrangement.rows[0].childCount = keys.size();
}

void listNested(const ModuleTree& tree, bool isDescending, Arrangement& arrangement) {
    for (size_t node = 0; node < tree.nodes.size(); ++node) {
        Arrangement::Row& row = arrangement.rows[node];
        const std::vector<size_t>& children = tree.nodes[node].children;
        row.firstChild = arrangement.children.size();
        for (size_t index = 0; index < children.size(); ++index) {
            const size_t child = children[isDescending ? children.size() - 1 - index : index];
            if (arrangement.rows[child].tensors > 0) {
                arrangement.rows[child].parent = node;
                arrangement.rows[child].position = row.childCount++;
                arrangement.children.push_back(child);
            }
        }
    }
}

void appendCsv(std::string& out, const Survey& survey, size_t index) {
    const Weight& weight = survey.model->weights[index];
    out += fmt::format(R"({},"[{}]",{},{},{},{})", csvCell(weight.name), fmt::join(weight.values->shape(), ", "),
                       csvCell(weight.typeName()), roleName(weight.role), parametersIn(weight), weight.storedBytes());
    for (const MeasureInfo& measure : measures()) {
        const std::optional<double> value = survey.valueOf(measure.id, index);
        out += value ? fmt::format(",{}", *value) : ",";
    }
    out += fmt::format(",{}\r\n", nameOfPart(weight.part));
}

} // namespace

Arrangement arrange(const ModuleTree& tree, const Survey& survey, const WeightFilter& filter, Ordering ordering) {
    Arrangement arrangement;
    arrangement.rows.resize(tree.nodes.size());
    arrangement.nodeOfWeight.resize(survey.model->weights.size());
    // A node comes after its parent, so going backwards rolls the counts up.
    for (size_t node = tree.nodes.size(); node-- > 1;) {
        Arrangement::Row& row = arrangement.rows[node];
        if (const std::optional<size_t> index = tree.nodes[node].weight) {
            arrangement.nodeOfWeight[*index] = node;
            if (const Weight& weight = survey.model->weights[*index]; filter.matches(weight)) {
                row = {.tensors = 1, .parameters = tree.nodes[node].parameters, .bytes = weight.storedBytes()};
            }
        }
        Arrangement::Row& parent = arrangement.rows[tree.nodes[node].parent];
        parent.tensors += row.tensors;
        parent.parameters += row.parameters;
        parent.bytes += row.bytes;
    }
    arrangement.isFlat = ordering.by != Ordering::By::Name;
    if (arrangement.isFlat) {
        listFlat(survey, ordering, arrangement);
    } else {
        listNested(tree, ordering.isDescending, arrangement);
    }
    return arrangement;
}

std::string arrangementCsv(const Arrangement& arrangement, const ModuleTree& tree, const Survey& survey) {
    std::string out = "name,shape,dtype,role,parameters,bytes";
    for (const MeasureInfo& measure : measures()) {
        out.append(",").append(measure.key);
    }
    out += ",part\r\n";
    for (std::vector<size_t> waiting{0}; !waiting.empty();) {
        const size_t node = waiting.back();
        waiting.pop_back();
        waiting.insert(waiting.end(), arrangement.childrenOf(node).rbegin(), arrangement.childrenOf(node).rend());
        if (const std::optional<size_t> weight = tree.nodes[node].weight) {
            appendCsv(out, survey, *weight);
        }
    }
    return out;
}

} // namespace ws
