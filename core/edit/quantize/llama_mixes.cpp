#include "edit/quantize/llama_mixes.h"

#include "compute/ggml_types.h"
#include "formats/gguf/reader.h"

#include <numeric>

namespace ws {
namespace {

constexpr std::array mixes{
    LlamaMix{"f32", "f32", 0},          LlamaMix{"f16", "f16", 1},       LlamaMix{"bf16", "bf16", 32},
    LlamaMix{"q8_0", "q8_0", 7},        LlamaMix{"q4_0", "q4_0", 2},     LlamaMix{"q4_1", "q4_1", 3},
    LlamaMix{"q5_0", "q5_0", 8},        LlamaMix{"q5_1", "q5_1", 9},     LlamaMix{"q2_k", "q2_k", 10},
    LlamaMix{"q3_k_s", "q3_k", 11},     LlamaMix{"q3_k_m", "q3_k", 12},  LlamaMix{"q3_k_l", "q3_k", 13},
    LlamaMix{"q4_k_s", "q4_k", 14},     LlamaMix{"q4_k_m", "q4_k", 15},  LlamaMix{"q5_k_s", "q5_k", 16},
    LlamaMix{"q5_k_m", "q5_k", 17},     LlamaMix{"q6_k", "q6_k", 18},    LlamaMix{"iq4_nl", "iq4_nl", 25},
    LlamaMix{"iq4_xs", "iq4_xs", 30},   LlamaMix{"q2_k_s", "q2_k", 21},  LlamaMix{"iq3_m", "iq3_s", 27},
    LlamaMix{"iq3_s", "iq3_s", 26},     LlamaMix{"iq3_xs", "iq3_s", 22}, LlamaMix{"iq3_xxs", "iq3_xxs", 23},
    LlamaMix{"iq2_m", "iq2_s", 29},     LlamaMix{"iq2_s", "iq2_xs", 28}, LlamaMix{"iq2_xs", "iq2_xs", 20},
    LlamaMix{"iq2_xxs", "iq2_xxs", 19}, LlamaMix{"iq1_m", "iq1_m", 31},  LlamaMix{"iq1_s", "iq1_s", 24},
};

/// Parts of the names of matrices that llama.cpp cannot compute with in blocks, besides norms and routers.
constexpr auto keptWhole = std::to_array<std::string_view>(
    {"attn_rel_b.weight",
     // Gemma 3n
     "altup", "laurel", "per_layer_model_proj",
     // Short convolutions
     "ssm_conv1d", "shortconv.conv.weight",
     // RWKV
     "time_mix_first.weight", "time_mix_w0.weight", "time_mix_w1.weight", "time_mix_w2.weight", "time_mix_v0.weight",
     "time_mix_v1.weight", "time_mix_v2.weight", "time_mix_a0.weight", "time_mix_a1.weight", "time_mix_a2.weight",
     "time_mix_g1.weight", "time_mix_g2.weight", "time_mix_decay_w1.weight", "time_mix_decay_w2.weight",
     "time_mix_lerp_fused.weight",
     // Vision towers
     ".position_embd", "sam.pos_embd", "sam.neck.", "sam.net_", ".rel_pos", ".patch_embd", ".patch_merger"});

enum class MixPart : uint8_t { Output, Embedding, Values, Keys, Queries, AttentionOutput, GateOrUp, Down, Other };

/// What the rules ask about a model.
struct Traits {
    int64_t layers = 0;
    int64_t experts = 0;
    bool sharesValuesWidely = false; ///< Four or more heads to each key-value head
    bool hasLeanMix = false;         ///< More bits for the head, and fewer for the layers' outputs
    bool is70B = false;
    bool hasOutput = false;
    bool isCalibrated = false;
};

/// A tensor's place among those of its part.
struct Place {
    int64_t index;
    int64_t count;
    int64_t rowLength;

    bool isInFirst(int64_t fraction) const { return index < count / fraction; }
    /// The first and the last eighth, and every third between them.
    bool isFavoured() const { return isInFirst(8) || index >= 7 * count / 8 || (index - count / 8) % 3 == 2; }
};

Traits traitsOf(const Model& model) {
    const std::string architecture = asText(ggufValue(model.container, "general.architecture"));
    // Where layers differ the key is a list, and the first layer counts.
    const auto size = [&](const char* key, int64_t fallback = 0) {
        const Json* value = ggufValue(model.container, architecture + "." + key);
        const bool isList = value != nullptr && value->is_array() && !value->empty();
        return std::min<int64_t>(asSize(isList ? &value->front() : value).value_or(fallback), INT32_MAX);
    };
    const int64_t heads = size("attention.head_count");
    const int64_t keyValueHeads = size("attention.head_count_kv", heads);
    const Family& family = familyOfGguf(architecture);
    Traits traits{size("block_count"), size("expert_count"), keyValueHeads > 0 && heads / keyValueHeads >= 4,
                  isTrue(&family.fact("/gguf/lean_mix"))};
    // llama.cpp tells that size by the number of layers, and by the heads where another size has as many.
    traits.is70B = asSize(&family.fact("/gguf/layers_at_70b")) == traits.layers &&
                   (!isTrue(&family.fact("/gguf/grouped_at_70b")) || (heads != keyValueHeads && traits.experts != 8));
    traits.hasOutput = model.find("output.weight") != nullptr;
    return traits;
}

MixPart partOf(std::string_view name, const Traits& traits) {
    if (name == "output.weight") {
        return MixPart::Output;
    }
    if (isOneOf(name, {"token_embd.weight", "per_layer_token_embd.weight"})) {
        return traits.hasOutput ? MixPart::Embedding : MixPart::Output;
    }
    for (const auto& [mark, part] : {std::pair{"attn_v.weight", MixPart::Values},
                                     {"attn_qkv.weight", MixPart::Values},
                                     {"attn_kv_b.weight", MixPart::Values},
                                     {"attn_k.weight", MixPart::Keys},
                                     {"attn_q.weight", MixPart::Queries},
                                     {"attn_output.weight", MixPart::AttentionOutput},
                                     {"ffn_up", MixPart::GateOrUp},
                                     {"ffn_gate", MixPart::GateOrUp},
                                     {"ffn_down", MixPart::Down}}) {
        if (contains(name, mark)) {
            return part;
        }
    }
    return MixPart::Other;
}

/// A mix gives `type` to a part of the model where the condition holds. The first such rule counts.
struct Rule {
    MixPart part;
    std::string_view mixes; ///< Patterns, with spaces between them
    std::string_view type;  ///< Empty for the mix's own
    bool (*holds)(const Traits&, const Place&) = [](const Traits&, const Place&) { return true; };
};

bool hasLeanMix(const Traits& traits, const Place& /*place*/) {
    return traits.hasLeanMix;
}

bool hasEightExperts(const Traits& traits, const Place& /*place*/) {
    return traits.experts == 8;
}

bool hasFourExpertsOrMore(const Traits& traits, const Place& /*place*/) {
    return traits.experts >= 4;
}

bool hasCalibration(const Traits& traits, const Place& /*place*/) {
    return traits.isCalibrated;
}

bool hasRowsOfLongBlocks(const Traits& /*traits*/, const Place& place) {
    return place.rowLength % 256 == 0;
}

bool isInMiddle(const Traits& /*traits*/, const Place& place) {
    return !place.isInFirst(8) && place.index < 7 * place.count / 8;
}

bool sharesValuesWidely(const Traits& traits, const Place& /*place*/) {
    return traits.sharesValuesWidely;
}

bool isFavoured(const Traits& /*traits*/, const Place& place) {
    return place.isFavoured();
}

template <int64_t Count>
bool isAmongFirst(const Traits& /*traits*/, const Place& place) {
    return place.index < Count;
}

template <int64_t Fraction>
bool isInFirst(const Traits& /*traits*/, const Place& place) {
    return place.isInFirst(Fraction);
}

template <auto... Conditions>
bool allOf(const Traits& traits, const Place& place) {
    return (Conditions(traits, place) && ...);
}

template <auto Condition>
bool unless(const Traits& traits, const Place& place) {
    return !Condition(traits, place);
}

using enum MixPart;

const std::array rules{
    Rule{Output, "q8_0", "q8_0"},
    Rule{Output, "*", "q8_0", hasLeanMix},
    Rule{Output, "iq1_* iq2_* iq3_xxs", "q5_k", hasRowsOfLongBlocks},
    Rule{Output, "*", "q6_k"},

    Rule{Embedding, "iq1_* iq2_xxs iq2_xs", "q2_k"},
    Rule{Embedding, "iq2_s iq2_m iq3_xxs", "iq3_s"},

    Rule{Queries, "iq3_xs", "iq3_xxs"},
    Rule{Queries, "iq3_xxs", "iq2_s"},

    Rule{Keys, "iq1_* iq2_*", "q4_k", hasEightExperts},
    Rule{Keys, "*", "q8_0", hasEightExperts},
    Rule{Keys, "iq3_xs", "iq3_xxs"},
    Rule{Keys, "iq3_xxs", "iq2_s"},

    Rule{Values, "iq1_* iq2_*", "q4_k", sharesValuesWidely},
    Rule{Values, "iq1_* iq2_*", "q4_k", hasFourExpertsOrMore},
    Rule{Values, "iq2_s iq2_m", "iq3_s"},
    Rule{Values, "iq1_* iq2_*", "q2_k"},
    Rule{Values, "*", "q8_0", hasEightExperts},
    Rule{Values, "q2_k q2_k_s iq3_*", "q4_k", sharesValuesWidely},
    Rule{Values, "iq3_m", "q4_k"},
    Rule{Values, "q2_k", "q3_k"},
    Rule{Values, "q3_k_m", "q5_k", isAmongFirst<2>},
    Rule{Values, "q3_k_m", "q4_k"},
    Rule{Values, "q3_k_l", "q5_k"},
    Rule{Values, "iq4_*", "q5_k", sharesValuesWidely},
    Rule{Values, "q4_k_s", "q5_k", isAmongFirst<4>},
    Rule{Values, "q4_k_m q5_k_m", "q6_k", isFavoured},

    Rule{AttentionOutput, "iq1_* iq2_*", "q5_k", hasEightExperts},
    Rule{AttentionOutput, "iq1_*", "iq2_xxs"},
    Rule{AttentionOutput, "iq2_s iq2_m", "iq3_s"},
    Rule{AttentionOutput, "q3_k_l", "q4_k", hasLeanMix},
    Rule{AttentionOutput, "*", "", hasLeanMix},
    Rule{AttentionOutput, "q2_k q3_k_s q3_k_m q4_k_* iq3_* iq4_*", "q5_k", hasEightExperts},
    Rule{AttentionOutput, "*", "", hasEightExperts},
    Rule{AttentionOutput, "q2_k", "q3_k"},
    Rule{AttentionOutput, "iq3_xxs", "iq3_s"},
    Rule{AttentionOutput, "q3_k_m iq3_m", "q4_k"},
    Rule{AttentionOutput, "q3_k_l", "q5_k"},

    Rule{GateOrUp, "iq3_xs", "iq3_xxs", isInMiddle},

    Rule{Down, "iq2_s iq2_m", "iq3_s", isInFirst<8>},
    Rule{Down, "iq1_* iq2_*", "q2_k", isInFirst<8>},
    Rule{Down, "q2_k_s iq3_m", "q4_k", isInFirst<8>},
    Rule{Down, "iq3_m", "q4_k", allOf<hasEightExperts, isFavoured>},
    Rule{Down, "q2_k", "q3_k"},
    Rule{Down, "q3_k_m", "q5_k", isInFirst<16>},
    Rule{Down, "q3_k_m", "q3_k", allOf<hasLeanMix, unless<isFavoured>>},
    Rule{Down, "q3_k_m", "q4_k"},
    Rule{Down, "q3_k_l", "q4_k", hasLeanMix},
    Rule{Down, "q3_k_l", "q5_k"},
    Rule{Down, "q4_k_s", "q5_k", allOf<unless<hasLeanMix>, isInFirst<8>>},
    Rule{Down, "q4_k_m", "q5_k", allOf<hasLeanMix, isFavoured, unless<isInFirst<16>>>},
    Rule{Down, "q4_k_m q5_k_m", "q6_k", isFavoured},
    Rule{Down, "iq4_*", "q5_k", allOf<unless<hasCalibration>, isInFirst<8>>},
    Rule{Down, "q4_0", "q4_1", allOf<hasCalibration, isInFirst<8>>},
    Rule{Down, "q5_0", "q5_1", allOf<hasCalibration, isInFirst<8>>},
};

std::vector<Rule> rulesOf(const LlamaMix& mix) {
    std::vector<Rule> own;
    const bool isFloat = findGgmlType(mix.base) == nullptr || findGgmlType(mix.base)->plain;
    std::ranges::copy_if(rules, std::back_inserter(own), [&](const Rule& rule) {
        return !isFloat && std::ranges::any_of(split(rule.mixes, ' '), [&](const std::string& pattern) {
            return matchesGlob(pattern, std::string(mix.name));
        });
    });
    return own;
}

} // namespace

const LlamaMix* findLlamaMix(std::string_view name) {
    const std::string whole = std::string(name) + (isOneOf(name, {"q3_k", "q4_k", "q5_k"}) ? "_m" : "");
    const auto* found = std::ranges::find(mixes, whole, &LlamaMix::name);
    return found != mixes.end() ? found : nullptr;
}

bool isLlamaMatrix(const Weight& weight) {
    const Tensor& values = *weight.values;
    const std::string& name = weight.name;
    return !weight.isDropped && isWideFloat(values.dtype()) && values.shape().size() >= 2 &&
           values.elements() > values.shape().back() && name.ends_with("weight") && weight.part.slot != Slot::Norm &&
           weight.part.block != Block::Router && !isOneOf(name, {"position_embd.weight", "token_types.weight"}) &&
           std::ranges::none_of(keptWhole, [&](std::string_view mark) { return contains(name, mark); });
}

std::vector<std::string_view> typesInMix(const Model& model, const LlamaMix& mix, bool isCalibrated) {
    Traits traits = traitsOf(model);
    traits.isCalibrated = isCalibrated;
    const bool isBelowThreeBits = mix.name.starts_with("iq1") || mix.name.starts_with("iq2");
    const std::vector<Rule> own = rulesOf(mix);
    std::vector<size_t> order(model.weights.size());
    std::iota(order.begin(), order.end(), 0);
    std::erase_if(order, [&](size_t index) { return !isLlamaMatrix(model.weights[index]); });
    std::ranges::sort(order, {}, [&](size_t index) { return ggufRankOf(model.weights[index].name); });
    const int64_t valueMatrices =
        std::ranges::count(order, Values, [&](size_t index) { return partOf(model.weights[index].name, traits); });
    std::map<std::pair<MixPart, bool>, int64_t> seen;
    std::vector<std::string_view> types(model.weights.size());
    for (const size_t index : order) {
        const std::string& name = model.weights[index].name;
        const MixPart part = partOf(name, traits);
        // Gates and up projections have the same rules, but are counted apart.
        Place place{seen[{part, contains(name, "ffn_up")}]++, part == Values ? valueMatrices : traits.layers,
                    model.weights[index].values->shape().back()};
        // A layer with experts may have several.
        if ((part == Down || part == GateOrUp) && traits.experts > 1 && !isBelowThreeBits) {
            place.index = ggufLayerOf(name);
        }
        const auto rule =
            std::ranges::find_if(own, [&](const Rule& each) { return each.part == part && each.holds(traits, place); });
        const std::string_view type = rule != own.end() && !rule->type.empty() ? rule->type : mix.base;
        const bool isRaised = part == Values && traits.is70B && !isBelowThreeBits && isOneOf(type, {"q3_k", "q4_k"});
        types[index] = isRaised ? "q5_k" : type;
    }
    return types;
}

std::string_view typeThatFits(std::string_view type, int64_t rowLength) {
    const GgmlType* blocks = findGgmlType(type);
    if (blocks == nullptr || rowLength % blocks->codec.elements == 0) {
        return type;
    }
    for (const auto& [wide, narrow] :
         {std::pair{"q2_k", "q4_0"}, {"q3_k", "q4_0"}, {"q4_k", "q5_0"}, {"q5_k", "q5_1"}, {"q6_k", "q8_0"}}) {
        if (type == wide) {
            return typeThatFits(narrow, rowLength);
        }
    }
    return type.starts_with("iq") && type != "iq4_nl" ? typeThatFits("iq4_nl", rowLength) : "f16";
}

} // namespace ws
