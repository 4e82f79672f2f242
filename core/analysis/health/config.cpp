#include "analysis/health/checks.h"

#include "model/config.h"
#include "model/dimensions.h"

#include <set>

namespace ws::health {
namespace {

enum class Size : uint8_t { Any, Hidden, Vocabulary, Queries, Keys, Fused, Mlp, Context };

/// Modules whose names end in one of `modules`, as outputs by inputs. A bias has the outputs.
struct Rule {
    std::vector<std::string_view> modules;
    Size outputs;
    Size inputs = Size::Any;
};

/// Model types with one stack of layers that are all alike, or two such. Other types share these names with other
/// meanings, so nothing is said of them.
struct Family {
    std::vector<std::string_view> types;
    std::vector<Rule> rules;
};

const std::vector<Family>& families() {
    using enum Size;
    static const std::vector<Family> table{
        {{"llama", "mistral", "qwen2", "qwen3", "gemma", "gemma2", "gemma3_text", "phi3", "mixtral"},
         {{{"embed_tokens", "lm_head", "token_embd", "tok_embeddings", "output"}, Vocabulary, Hidden},
          {{"q_proj", "attn_q", "wq"}, Queries, Hidden},
          {{"k_proj", "v_proj", "attn_k", "attn_v", "wk", "wv"}, Keys, Hidden},
          {{"o_proj", "attn_output", "wo"}, Hidden, Queries},
          {{"mlp.gate_proj", "mlp.up_proj", "ffn_gate"}, Mlp, Hidden},
          {{"mlp.down_proj", "ffn_down"}, Hidden, Mlp},
          {{"input_layernorm", "post_attention_layernorm", "norm", "attn_norm", "ffn_norm", "output_norm"}, Hidden}}},
        {{"gpt2"},
         {{{"wte", "lm_head", "token_embd"}, Vocabulary, Hidden},
          {{"wpe", "position_embd"}, Context, Hidden},
          {{"attn.c_attn", "attn_qkv"}, Fused, Hidden},
          {{"attn.c_proj", "attn_output"}, Hidden, Hidden},
          {{"mlp.c_fc", "ffn_up"}, Mlp, Hidden},
          {{"mlp.c_proj", "ffn_down"}, Hidden, Mlp},
          {{"ln_1", "ln_2", "ln_f"}, Hidden}}},
        {{"bert", "roberta", "xlm-roberta", "distilbert", "vit", "dinov2", "wav2vec2"},
         {{{"word_embeddings"}, Vocabulary, Hidden},
          {{"embeddings.position_embeddings"}, Context, Hidden},
          {{"query", "key", "value", "attention.output.dense", "q_lin", "k_lin", "v_lin", "out_lin", "attention.q_proj",
            "attention.k_proj", "attention.v_proj"},
           Hidden,
           Hidden},
          {{"intermediate.dense", "lin1", "intermediate_dense"}, Mlp, Hidden},
          {{"output.dense", "lin2", "output_dense"}, Hidden, Mlp}}},
        {{"t5"},
         {{{"shared", "embed_tokens", "lm_head"}, Vocabulary, Hidden},
          {{"q", "k", "v"}, Queries, Hidden},
          {{"o"}, Hidden, Queries},
          {{"wi", "wi_0", "wi_1"}, Mlp, Hidden},
          {{"wo"}, Hidden, Mlp}}},
        {{"whisper", "bart"},
         {{{"shared", "embed_tokens", "proj_out", "lm_head"}, Vocabulary, Hidden},
          {{"q_proj", "k_proj", "v_proj", "out_proj"}, Hidden, Hidden},
          {{"fc1"}, Any, Hidden},
          {{"fc2"}, Hidden, Any}}},
    };
    return table;
}

/// Zero for a size that is not stated, since its default is the library's.
std::map<Size, int64_t> sizesOf(std::map<Dimension, int64_t> stated, const std::string& type) {
    for (auto& entry : stated) {
        entry.second = entry.second <= INT32_MAX ? entry.second : 0;
    }
    const int64_t hidden = stated[Dimension::Hidden];
    const int64_t heads = stated[Dimension::Heads];
    const bool dividesHidden = heads > 0 && isOneOf(type, {"llama", "mistral", "qwen2", "phi3", "mixtral"});
    const int64_t headSize = stated[Dimension::HeadSize] > 0 ? stated[Dimension::HeadSize]
                             : dividesHidden                 ? hidden / heads
                                                             : 0;
    return {{Size::Any, 0},
            {Size::Hidden, hidden},
            {Size::Vocabulary, stated[Dimension::Vocabulary]},
            {Size::Queries, heads * headSize},
            {Size::Keys, stated[Dimension::KeyValueHeads] * headSize},
            {Size::Fused, 3 * hidden},
            {Size::Mlp, stated[Dimension::Mlp] == 0 && type == "gpt2" ? 4 * hidden : stated[Dimension::Mlp]},
            {Size::Context, stated[Dimension::Context]}};
}

const Rule* ruleFor(const Family& family, const std::string& name) {
    const std::string module = "." + moduleOf(name);
    const auto found = std::ranges::find_if(family.rules, [&](const Rule& rule) {
        return std::ranges::any_of(rule.modules,
                                   [&](std::string_view end) { return module.ends_with(fmt::format(".{}", end)); });
    });
    return found != family.rules.end() && isOneOf(lastPart(name), {"weight", "bias"}) ? &*found : nullptr;
}

void checkShapes(const HealthContext& context, const Family& family, const std::map<Size, int64_t>& sizes,
                 Findings& findings) {
    for (size_t index = 0; index < context.model.weights.size(); ++index) {
        const Weight& weight = context.model.weights[index];
        const Shape& shape = weight.values->shape();
        const Rule* rule = isParameter(weight.role) ? ruleFor(family, weight.name) : nullptr;
        if (rule == nullptr || shape.size() > 2) {
            continue;
        }
        Shape expected{sizes.at(rule->outputs), sizes.at(rule->inputs)};
        if (weight.conv1d && !weight.packing) {
            std::ranges::reverse(expected);
        }
        expected.resize(lastPart(weight.name) == "bias" || weight.role == Role::Norm ? 1 : 2);
        for (size_t dimension = 0; dimension < std::min(expected.size(), shape.size()); ++dimension) {
            expected[dimension] = expected[dimension] > 0 ? expected[dimension] : shape[dimension];
        }
        if (expected != shape) {
            findings.push_back(context.findingAt(index, Severity::Error,
                                                 fmt::format("Its shape is {}, but the config calls for {}.",
                                                             formatShape(shape), formatShape(expected))));
        }
    }
}

/// The layers of a stack, such as "model.layers.", that have each of its matrices.
using Stack = std::map<std::string, std::set<int64_t>>;

std::map<std::string, Stack> stacksOf(const Model& model, const Family& family) {
    std::map<std::string, Stack> stacks;
    for (const Weight& weight : model.weights) {
        if (weight.role != Role::Linear || ruleFor(family, weight.name) == nullptr) {
            continue;
        }
        std::string prefix;
        for (const std::string& part : split(moduleOf(weight.name), '.')) {
            if (const std::optional<int64_t> layer = parseSize(part)) {
                stacks[prefix][weight.name.substr(prefix.size() + part.size())].insert(*layer);
                break;
            }
            prefix += part + ".";
        }
    }
    return stacks;
}

void checkLayers(const std::string& prefix, const Stack& stack, int64_t stated, Findings& findings) {
    std::set<int64_t> layers;
    for (const auto& entry : stack) {
        layers.insert(entry.second.begin(), entry.second.end());
    }
    const int64_t present = std::distance(layers.begin(), layers.lower_bound(stated));
    if (present != stated || std::ssize(layers) != stated) {
        findings.push_back({present < stated ? Severity::Error : Severity::Warning,
                            fmt::format("The config calls for {}, but {}* has {}, numbered up to {}.",
                                        countOf(stated, "layer"), prefix, layers.size(), *layers.rbegin())});
    }
    for (const auto& [suffix, holders] : stack) {
        for (const int64_t layer : layers) {
            if (!holders.contains(layer) && 2 * holders.size() >= layers.size()) {
                findings.push_back({Severity::Error, "It is missing, though the other layers have theirs.",
                                    fmt::format("{}{}{}", prefix, layer, suffix)});
            }
        }
    }
}

} // namespace

Findings findConfigMismatches(Job& /*job*/, const HealthContext& context) {
    const Model& model = context.model;
    const auto family = std::ranges::find_if(
        families(), [&](const Family& each) { return std::ranges::count(each.types, model.modelType) > 0; });
    if (family == families().end() || model.isAdapter || !model.foreignQuantization.empty()) {
        return {};
    }
    const Json config = readConfig(model);
    if (const Json* pruned = member(config, "pruned_heads");
        config.contains("auto_map") || (pruned && !pruned->empty())) {
        return {};
    }
    std::map<Dimension, int64_t> stated = statedDimensions(model);
    Findings findings;
    checkShapes(context, *family, sizesOf(stated, model.modelType), findings);
    for (const auto& [prefix, stack] :
         model.countsAreExact() ? stacksOf(model, *family) : std::map<std::string, Stack>()) {
        const bool isDecoder = contains(prefix, "decoder.") && stated[Dimension::DecoderLayers] > 0;
        if (const int64_t layers = stated[isDecoder ? Dimension::DecoderLayers : Dimension::Layers]; layers > 0) {
            checkLayers(prefix, stack, layers, findings);
        }
    }
    return findings;
}

} // namespace ws::health
