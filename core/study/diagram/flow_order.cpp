#include "study/diagram/flow_order.h"

#include "model/parts.h"

namespace ws {
namespace {

// Within a layer each sublayer has a span of ranks: its norm before, its blocks, and its norm after.
constexpr int sublayerSpan = 20;
constexpr int blockOffset = 10;
constexpr int afterOffset = 18;
constexpr int mixingStart = 0;
constexpr int crossStart = sublayerSpan;
constexpr int mlpStart = 2 * sublayerSpan;
constexpr int lastStart = 3 * sublayerSpan;

// Elsewhere.
constexpr int embeddingRank = 10;
constexpr int stemRank = 20;
constexpr int bodyRank = 50;
constexpr int finalNormRank = 80;
constexpr int outputRank = 85;
constexpr int shortcutRank = 88;
constexpr int headRank = 90;

bool containsAny(std::string_view text, std::initializer_list<std::string_view> parts) {
    return std::ranges::any_of(parts, [&](std::string_view part) { return contains(text, part); });
}

int rankOfBlock(Block block) {
    switch (block) {
    case Block::Attention:
    case Block::Recurrent:
        return mixingStart + blockOffset;
    case Block::CrossAttention:
        return crossStart + blockOffset;
    case Block::Mlp:
        return mlpStart + blockOffset;
    case Block::Router:
        return mlpStart + blockOffset + 1;
    case Block::Experts:
    case Block::SharedExperts:
        return mlpStart + blockOffset + 2;
    default:
        return lastStart + blockOffset;
    }
}

int rankOfNormNamed(const std::string& name, bool hasCrossAttention) {
    if (containsAny(name, {"cross", "encoder_attn"}) || (hasCrossAttention && name.ends_with('2'))) {
        return crossStart;
    }
    if (containsAny(name, {"attention.output", "attn_output", "post_self_attn"})) {
        return mixingStart + afterOffset;
    }
    if (containsAny(name, {"post_f", "post_mlp", "output"})) {
        return mlpStart + afterOffset;
    }
    if (containsAny(name, {"post_att", "attn_post"})) {
        return mlpStart;
    }
    return containsAny(name, {"ff", "feedforward", "mlp", "moe", "final", "after", "2", "3"}) ? mlpStart + 1
                                                                                              : mixingStart;
}

int rankInBlock(const NameNode& node) {
    const std::string name = lowerCase(node.name);
    const bool compresses = containsAny(name, {"q_a", "kv_a"});
    switch (node.part.slot) {
    case Slot::Norm:
        return compresses ? 2 : name.starts_with("post") ? 7 : containsAny(name, {"input", "pre", "group"}) ? 0 : 5;
    case Slot::Latent:
        return compresses ? 1 : 3;
    case Slot::Other:
    case Slot::State:
        return 4;
    case Slot::Output:
    case Slot::Down:
        return 6;
    default:
        return 3;
    }
}

std::optional<int> rankOfWord(const std::string& name) {
    static const std::vector<std::pair<int, std::vector<std::string_view>>> starts{
        {5, {"text_encoder", "image_encoder", "text_model"}},
        {embeddingRank, {"stem", "cls_token", "class_token", "reg_token", "mask_token", "feature_extractor"}},
        {stemRank, {"conv_in", "proj_in", "feature_projection"}},
        {30, {"encoder", "backbone", "enc"}},
        {40, {"down_blocks", "input_blocks", "resnets"}},
        {52, {"mid", "quant_conv", "neck"}},
        {55, {"up_blocks", "output_blocks", "post_quant_conv", "single_"}},
        {60, {"dec"}},
        {70, {"vae", "vocoder"}},
        {outputRank, {"conv_out", "proj_out", "pooler", "pre_classifier", "downsampler", "upsampler", "conv_head"}},
        {headRank, {"head", "classifier", "lm_head", "score", "qa_outputs", "safety_checker"}},
    };
    for (const auto& [rank, words] : starts) {
        if (std::ranges::any_of(words, [&](std::string_view word) { return name.starts_with(word); })) {
            return rank;
        }
    }
    return std::nullopt;
}

int rankOfTower(Component component) {
    return component == Component::Draft ? headRank : static_cast<int>(component);
}

/// As in BERT's: a projection, a norm, and then the logits.
int rankInHead(const Weight& weight) {
    const bool isLast = weight.part.slot == Slot::Logits || weight.role == Role::Bias;
    return headRank + (isLast ? 2 : weight.role == Role::Norm ? 1 : 0);
}

int rankOfOuterNorm(const Weight& weight, const std::string& name, bool hasLayers, bool hasInputProjection) {
    const bool isEarly = weight.part.block == Block::Embedding || containsAny(name, {"emb", "pre", "per_layer"}) ||
                         (hasInputProjection && name == "norm");
    return isEarly ? embeddingRank + 1 : hasLayers ? finalNormRank : bodyRank;
}

FlowLink linkOf(const NameNode& node, Role role, bool isInBlock, bool isInLayer, int64_t rank, int64_t rankBefore) {
    if (!isInBlock && !isInLayer && rank == shortcutRank) {
        return FlowLink::Shortcut;
    }
    const bool isParallel = isInBlock   ? node.part.slot != Slot::Other || role == Role::Other
                            : isInLayer ? role != Role::Norm || !node.isModule()
                                        : rank <= embeddingRank;
    if (rank == rankBefore && isParallel) {
        return FlowLink::Beside;
    }
    return isInLayer && rank / sublayerSpan != rankBefore / sublayerSpan ? FlowLink::Sublayer : FlowLink::Next;
}

int64_t trailingNumberOf(const std::string& name) {
    return parseSize(std::string_view(name).substr(name.find_last_not_of("0123456789") + 1)).value_or(0);
}

} // namespace

FlowOrder::FlowOrder(const Model& model)
    : model_(model), naming_(namingOf(model)), architecture_(architectureOf(model)) {
    if (!architecture_) {
        return;
    }
    const Architecture& architecture = *architecture_;
    for (const Json& sublayer : architecture.family().fact("/sublayers")) {
        try {
            if (const std::string when = asText(member(sublayer, "when")); when.empty() || architecture.holds(when)) {
                readSublayer(sublayer, mixingStart);
            }
        } catch (const Refusal&) {
            continue; // Its norms go by their names.
        }
    }
}

void FlowOrder::readSublayer(const Json& sublayer, int start) {
    const auto startOf = [](const Json& block) {
        const std::string name = asText(block.is_object() ? member(block, "block") : &block);
        return rankOfBlock(parsePart(name).value_or(Part()).block) / sublayerSpan * sublayerSpan;
    };
    if (const Json* blocks = member(sublayer, "blocks"); blocks != nullptr && !blocks->empty()) {
        start = startOf(blocks->front());
        for (const Json& block : *blocks) {
            readSublayer(block, startOf(block));
        }
    }
    for (const auto& [key, offset] : {std::pair{"norm", 0}, {"output_norm", afterOffset}, {"sum_norm", afterOffset}}) {
        normRanks_.emplace(asText(member(sublayer, key)), start + offset);
    }
}

bool FlowOrder::isDescribed() const {
    return architecture_ && !architecture_->family().fact("/engine").is_null() &&
           architecture_->family().fact("/engine") != false;
}

const Weight& FlowOrder::mainWeightOf(const NameNode& node) const {
    return node.isModule() ? model_.weights[node.weights.front()] : mainWeightOf(node.children.front());
}

bool FlowOrder::isBatchNorm(const NameNode& node) const {
    return node.isModule() && mainWeightOf(node).role == Role::Norm &&
           std::ranges::any_of(node.weights,
                               [&](size_t index) { return model_.weights[index].name.ends_with("running_mean"); });
}

int FlowOrder::rankInLayer(const NameNode& node, bool hasCrossAttention) const {
    const Weight& weight = mainWeightOf(node);
    if (node.isModule() && containsAny(node.name, {"gamma", "layer_scale", "lambda1"})) {
        return (containsAny(node.name, {"scale1", "ls1", "gamma_1"}) ? mixingStart : mlpStart) + afterOffset;
    }
    if (node.isModule() && weight.role == Role::Convolution && weight.part.block == Block::None) {
        return mixingStart - 1;
    }
    if (node.kind == NameNode::Kind::Block || weight.role != Role::Norm) {
        return rankOfBlock(weight.part.block);
    }
    if (architecture_ && weight.part.isKnown) {
        const std::optional<TensorMatch> match = architecture_->family().match(weight.name, naming_);
        if (const auto rank = match ? normRanks_.find(match->row->name) : normRanks_.end(); rank != normRanks_.end()) {
            return rank->second;
        }
    }
    return rankOfNormNamed(lowerCase(node.name), hasCrossAttention);
}

bool FlowOrder::downsamplesFor(const NameNode& node, const NameNode& layers) const {
    const auto widthOf = [&](const NameNode& each) { return asMatrix(mainWeightOf(each).values->shape()).rows; };
    const Shape& first = mainWeightOf(layers).values->shape();
    return node.name.starts_with("downsampl") && !node.name.starts_with("downsampler") && !first.empty() &&
           std::ranges::count(node.children, first.front(), widthOf) > 0;
}

int FlowOrder::rankAmongOthers(const NameNode& node, const NameNode* layers, bool hasInputProjection) const {
    const bool hasLayers = layers != nullptr;
    if (hasLayers && downsamplesFor(node, *layers)) {
        return stemRank;
    }
    if (node.kind == NameNode::Kind::Component && node.part.component != Component::Main) {
        return rankOfTower(node.part.component);
    }
    const std::string name = lowerCase(node.name);
    if (node.number || node.isTiedHead) {
        return node.isTiedHead ? headRank : bodyRank;
    }
    if (node.holdsLayers()) {
        return rankOfWord(name).value_or(bodyRank);
    }
    const Weight& weight = mainWeightOf(node);
    if (weight.part.block == Block::Head || name.starts_with("vocab_")) {
        return rankOfWord(name).value_or(rankInHead(weight));
    }
    if (node.isModule() && weight.role == Role::Norm && !isBatchNorm(node)) {
        return rankOfOuterNorm(weight, name, hasLayers, hasInputProjection);
    }
    if (weight.part.block == Block::Embedding || containsAny(name, {"emb", "per_layer"})) {
        return embeddingRank;
    }
    if (!hasLayers && (contains(name, "shortcut") || name == "downsample")) {
        return shortcutRank;
    }
    const bool isStem = name != "downsample" && (weight.role == Role::Convolution || isBatchNorm(node));
    return rankOfWord(name).value_or(!hasLayers || !node.list.empty() ? bodyRank : isStem ? stemRank : outputRank);
}

void FlowOrder::sort(NameNode& node) const {
    const auto any = [&](const auto& test) { return std::ranges::any_of(node.children, test); };
    const bool isBlock = node.kind == NameNode::Kind::Block;
    const bool isLayer = any([](const NameNode& child) { return child.kind == NameNode::Kind::Block; });
    const bool hasCross = any([](const NameNode& child) { return child.part.block == Block::CrossAttention; });
    const auto withLayers = std::ranges::find_if(node.children, &NameNode::holdsLayers);
    const NameNode* layers = withLayers != node.children.end() ? &*withLayers : nullptr;
    const bool hasInputProjection = any([](const NameNode& child) { return child.name == "proj_in"; });
    struct Ranked {
        std::array<int64_t, 3> key;
        NameNode node;
    };
    std::vector<Ranked> ranked;
    for (const NameNode& child : node.children) {
        // "norm1" comes before "conv1", and "bn1" after it.
        const int64_t number = child.isModule() || child.number ? trailingNumberOf(child.name) : 0;
        const bool isNorm = child.isModule() && mainWeightOf(child).role == Role::Norm;
        const int64_t side = !isNorm ? 0 : (number > 0 || node.name == "head") && !isBatchNorm(child) ? -1 : 1;
        using Rank = std::array<int64_t, 3>;
        const Rank key = isBlock   ? Rank{rankInBlock(child), static_cast<int64_t>(child.part.slot), 0}
                         : isLayer ? Rank{rankInLayer(child, hasCross), static_cast<int64_t>(child.part.block), 0}
                                   : Rank{rankAmongOthers(child, layers, hasInputProjection), number, side};
        ranked.push_back({key, {}});
    }
    for (size_t at = 0; at < ranked.size(); ++at) {
        ranked[at].node = std::move(node.children[at]);
    }
    std::ranges::stable_sort(ranked, [](const Ranked& a, const Ranked& b) {
        return a.key != b.key ? a.key < b.key : naturalLess(a.node.name, b.node.name);
    });
    for (size_t at = 1; at < ranked.size(); ++at) {
        NameNode& child = ranked[at].node;
        child.link =
            linkOf(child, mainWeightOf(child).role, isBlock, isLayer, ranked[at].key[0], ranked[at - 1].key[0]);
    }
    std::ranges::transform(ranked, node.children.begin(), [](Ranked& each) { return std::move(each.node); });
}

} // namespace ws
