#include "base/text.h"
#include "edit/structure/narrowing.h"

namespace ws {
namespace {

/// The config with so many query heads, each as wide as before. Empty if it cannot say that. Where the heads divide
/// among the key-value heads, those stay, and else whole groups go.
std::optional<Architecture> withHeads(const Architecture& architecture, int64_t heads) {
    if (isTrue(&architecture.family().fact("/heads_divide_hidden")) && architecture.size("hidden") % heads != 0) {
        return std::nullopt;
    }
    Architecture changed = architecture;
    const int64_t keyHeads = architecture.size("kv_heads");
    const int64_t keptKeyHeads = heads % keyHeads == 0 ? keyHeads : heads * keyHeads / architecture.size("heads");
    for (const auto& [axis, size] :
         {std::pair{"head_size", architecture.size("head_size")}, {"kv_heads", keptKeyHeads}, {"heads", heads}}) {
        if (const std::string key = architecture.keyOf(axis); !key.empty()) {
            changed = changed.with(key, size);
        }
    }
    for (int64_t layer = 0; layer < architecture.size("layers"); ++layer) {
        const int64_t before = architecture.size("kv_heads", layer);
        const int64_t after = changed.size("kv_heads", layer);
        const bool keepsGroups = after == before && heads % after == 0;
        const bool losesGroups =
            heads * before == after * architecture.size("heads") && !architecture.holds("shares_cache", layer);
        if (changed.size("heads", layer) != heads ||
            changed.size("head_size", layer) != architecture.size("head_size", layer) ||
            (!keepsGroups && !losesGroups)) {
            return std::nullopt;
        }
    }
    return changed;
}

void addToHeads(AxisGroup& group, const Model& model, const Architecture& architecture,
                const DescribedWeight& described, bool losesGroups) {
    const Weight& weight = model.weights[described.position];
    std::optional<PlacedAxis> axis = findAxis(architecture, described.match, weight, "heads");
    if (!axis || (axis->name == "kv_heads" && !losesGroups)) {
        return;
    }
    if (weight.part.slot == Slot::Norm) {
        refuse("'{}' normalizes all the heads together", weight.name);
    }
    axis->place.copies *= axis->name == "heads" ? group.span : 1;
    axis->place.isInterleaved = true;
    group.members.push_back({described.position, axis->place});
    if (weight.part.slot == Slot::Output && !described.match.isBias) {
        group.factors.push_back({group.members.back()});
        group.next = described.position;
        group.nextInputs.length = axis->place.copies;
    }
}

} // namespace

Narrowing headNarrowing(const Model& model, const Architecture& architecture, const Amount& amount) {
    const Family& family = architecture.family();
    if (isTrue(&family.fact("/gguf/heads_fill_hidden")) || architecture.depthOf(Stack::Encoder) > 0) {
        refuse("{}", architecture.depthOf(Stack::Encoder) > 0
                         ? "its two stacks share one number of them"
                         : "its heads must fill its hidden size, in transformers or in llama.cpp");
    }
    const int64_t heads = architecture.size("heads");
    const int64_t kept =
        keptCount(amount, heads, "head", [&](int64_t count) { return withHeads(architecture, count).has_value(); });
    const Architecture narrowed = withHeads(architecture, kept).value_or(architecture);
    std::map<std::string, AxisGroup, decltype(&naturalLess)> groups(naturalLess);
    for (const DescribedWeight& described : weightsOfBlocks(model, family, {Block::Attention})) {
        const int64_t layer = described.match.layer;
        const int64_t keyHeads = architecture.size("kv_heads", layer);
        AxisGroup group{described.row, "head", "layer", heads, kept, layer};
        if (narrowed.size("kv_heads", layer) == keyHeads && keyHeads < heads) {
            group.partitions = keyHeads;
        } else {
            group.span = heads / keyHeads;
            group.length /= group.span;
            group.kept /= group.span;
        }
        addToHeads(groups.try_emplace(described.row, group).first->second, model, architecture, described,
                   group.length == keyHeads);
    }
    Narrowing narrowing{{}, narrowed};
    for (auto& [row, group] : groups) {
        if (!group.next) {
            refuse("it is not known how its layer {} lays out its heads", row);
        }
        narrowing.groups.push_back(std::move(group));
    }
    if (groups.empty()) {
        refuse("it has none");
    }
    return narrowing;
}

} // namespace ws
