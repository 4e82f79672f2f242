#include "model/translation/translation.h"

#include "formats/gguf/reader.h"
#include "formats/meta.h"
#include "model/config.h"
#include "model/translation/decoder.h"
#include "tensor/layout.h"

#include <cmath>
#include <span>

namespace ws {
namespace {

enum class Size : uint8_t { None, Hidden, Vocabulary, Queries, Keys, Fused, Mlp, Head, Context };

/// One module. A "#" stands for a layer's number.
struct Row {
    std::string_view ggml;
    std::string_view meta;
    std::string_view transformers;
    Size outputs;
    Size inputs = Size::None;
};

using enum Size;

constexpr std::array llamaRows{
    Row{"token_embd", "tok_embeddings", "model.embed_tokens", Vocabulary, Hidden},
    Row{"output_norm", "norm", "model.norm", Hidden},
    Row{"output", "output", "lm_head", Vocabulary, Hidden},
    Row{"blk.#.attn_norm", "layers.#.attention_norm", "model.layers.#.input_layernorm", Hidden},
    Row{"blk.#.attn_q", "layers.#.attention.wq", "model.layers.#.self_attn.q_proj", Queries, Hidden},
    Row{"blk.#.attn_k", "layers.#.attention.wk", "model.layers.#.self_attn.k_proj", Keys, Hidden},
    Row{"blk.#.attn_v", "layers.#.attention.wv", "model.layers.#.self_attn.v_proj", Keys, Hidden},
    Row{"blk.#.attn_output", "layers.#.attention.wo", "model.layers.#.self_attn.o_proj", Hidden, Queries},
    Row{"blk.#.attn_q_norm", "", "model.layers.#.self_attn.q_norm", Head},
    Row{"blk.#.attn_k_norm", "", "model.layers.#.self_attn.k_norm", Head},
    Row{"blk.#.ffn_norm", "layers.#.ffn_norm", "model.layers.#.post_attention_layernorm", Hidden},
    Row{"blk.#.ffn_gate", "layers.#.feed_forward.w1", "model.layers.#.mlp.gate_proj", Mlp, Hidden},
    Row{"blk.#.ffn_down", "layers.#.feed_forward.w2", "model.layers.#.mlp.down_proj", Hidden, Mlp},
    Row{"blk.#.ffn_up", "layers.#.feed_forward.w3", "model.layers.#.mlp.up_proj", Mlp, Hidden},
};

constexpr std::array gpt2Rows{
    Row{"token_embd", "", "transformer.wte", Vocabulary, Hidden},
    Row{"position_embd", "", "transformer.wpe", Context, Hidden},
    Row{"output_norm", "", "transformer.ln_f", Hidden},
    Row{"output", "", "lm_head", Vocabulary, Hidden},
    Row{"blk.#.attn_norm", "", "transformer.h.#.ln_1", Hidden},
    Row{"blk.#.attn_qkv", "", "transformer.h.#.attn.c_attn", Fused, Hidden},
    Row{"blk.#.attn_output", "", "transformer.h.#.attn.c_proj", Hidden, Hidden},
    Row{"blk.#.ffn_norm", "", "transformer.h.#.ln_2", Hidden},
    Row{"blk.#.ffn_up", "", "transformer.h.#.mlp.c_fc", Mlp, Hidden},
    Row{"blk.#.ffn_down", "", "transformer.h.#.mlp.c_proj", Hidden, Mlp},
};

/// A tensor that the source must have.
struct Expected {
    std::string name; ///< In transformers
    const Row* row;
    bool isBias;
};

std::string numbered(std::string_view pattern, int64_t layer) {
    const size_t mark = pattern.find('#');
    return mark == std::string_view::npos
               ? std::string(pattern)
               : fmt::format("{}{}{}", pattern.substr(0, mark), layer, pattern.substr(mark + 1));
}

/// transformers works these out from the config.
bool isRotaryTable(const Weight& weight) {
    return weight.name == "rope_freqs.weight" || weight.name.ends_with("rope.freqs");
}

bool hasBias(const Row& row, const Json& config) {
    const std::string type = asText(member(config, "model_type"));
    const std::string_view module = row.transformers;
    if (type == "gpt2") {
        return contains(module, "#") || module.ends_with("ln_f");
    }
    if (type == "qwen2") {
        return contains(module, "self_attn") && !module.ends_with("o_proj");
    }
    return module.ends_with("_proj") &&
           isTrue(member(config, contains(module, ".mlp.") ? "mlp_bias" : "attention_bias"));
}

/// By their names in the source.
std::map<std::string, Expected> expectedTensors(const Model& model, const Json& config) {
    const std::string type = asText(member(config, "model_type"));
    const int64_t layers = asSize(member(config, type == "gpt2" ? "n_layer" : "num_hidden_layers")).value_or(0);
    std::map<std::string, Expected> expected;
    for (const Row& row : type == "gpt2" ? std::span<const Row>(gpt2Rows) : llamaRows) {
        const std::string_view pattern = model.container.format == "gguf" ? row.ggml : row.meta;
        const bool isLeftOut = (row.outputs == Head && type != "qwen3") ||
                               (row.transformers == "lm_head" && model.find("output.weight") == nullptr);
        for (int64_t layer = 0; !isLeftOut && layer < (contains(pattern, "#") ? layers : 1); ++layer) {
            const std::string source = numbered(pattern, layer);
            const std::string target = numbered(row.transformers, layer);
            expected[source + ".weight"] = {target + ".weight", &row, false};
            if (hasBias(row, config)) {
                expected[source + ".bias"] = {target + ".bias", &row, true};
            }
        }
    }
    return expected;
}

int64_t rowsOf(const Model& model, std::string_view ggmlName, std::string_view metaName) {
    const std::string_view name = model.container.format == "gguf" ? ggmlName : metaName;
    const Weight* weight = model.find(name);
    if (weight == nullptr || weight->values->shape().empty()) {
        refuse("it has no {}", name);
    }
    return weight->values->shape().front();
}

void requireExactTensors(const Model& model, const Json& config, const std::map<Size, int64_t>& sizes) {
    std::map<std::string, Expected> expected = expectedTensors(model, config);
    for (const Weight& weight : model.weights) {
        const auto found = expected.find(weight.name);
        if (found == expected.end() && !isRotaryTable(weight)) {
            refuse("transformers' {} has no place for '{}'", modelClass(config), weight.name);
        }
        if (found == expected.end()) {
            continue;
        }
        const Row& row = *found->second.row;
        const Shape shape = found->second.isBias || row.inputs == None
                                ? Shape{sizes.at(row.outputs)}
                                : Shape{sizes.at(row.outputs), sizes.at(row.inputs)};
        if (weight.values->shape() != shape || !isFloat(weight.values->dtype()) || weight.packing) {
            refuse("'{}' is {} of {} where its settings call for {} floats", weight.name,
                   formatShape(weight.values->shape()), weight.typeName(), formatShape(shape));
        }
        expected.erase(found);
    }
    if (!expected.empty()) {
        refuse("it has no {}", expected.begin()->first);
    }
}

/// The type that loses nothing of the matrices. Norms beside them are often float32 for speed alone.
DType matrixType(const Model& model) {
    std::optional<DType> common;
    for (const Weight& weight : model.weights) {
        if (const DType dtype = weight.values->dtype(); weight.values->shape().size() == 2) {
            common = common.value_or(dtype) == dtype && bytesOf(dtype) > 1 ? dtype : DType::F32;
        }
    }
    return common.value_or(DType::F32);
}

/// Meta and llama.cpp rotate neighbouring pairs of a head's rows, and transformers its two halves.
TensorPtr withHalvesApart(const TensorPtr& tensor, int64_t headSize) {
    const int64_t rows = tensor->shape().front();
    const int64_t columns = tensor->elements() / rows;
    return reshaped(
        stridedView(tensor, {rows / headSize, 2, headSize / 2, columns}, {headSize * columns, columns, 2 * columns, 1}),
        tensor->shape());
}

} // namespace

Json llama3RopeScaling(double factor) {
    return {{"rope_type", "llama3"},
            {"factor", factor},
            {"low_freq_factor", 1.0},
            {"high_freq_factor", 4.0},
            {"original_max_position_embeddings", 8192}};
}

Json configFor(const Model& model, const Decoder& decoder) {
    if (std::min({decoder.hidden, decoder.layers, decoder.heads, decoder.keyValueHeads, decoder.headSize,
                  decoder.context}) < 1 ||
        decoder.layers > std::ssize(model.weights) || decoder.heads % decoder.keyValueHeads != 0 ||
        decoder.headSize % 2 != 0 || !std::isgreater(decoder.normEpsilon, 0) || !std::isgreater(decoder.ropeBase, 0)) {
        refuse("its sizes are missing or do not fit together");
    }
    const int64_t vocabulary = rowsOf(model, "token_embd.weight", "tok_embeddings.weight");
    const int64_t mlp = rowsOf(model, "blk.0.ffn_up.weight", "layers.0.feed_forward.w3.weight");
    const Weight* head = model.find("output.weight");
    const std::map<std::string, std::string> classes{{"llama", "LlamaForCausalLM"},
                                                     {"mistral", "MistralForCausalLM"},
                                                     {"qwen2", "Qwen2ForCausalLM"},
                                                     {"qwen3", "Qwen3ForCausalLM"},
                                                     {"gpt2", "GPT2LMHeadModel"}};
    Json config{{"architectures", Json::array({classes.at(decoder.type)})},
                {"model_type", decoder.type},
                {"vocab_size", vocabulary},
                {"tie_word_embeddings", head == nullptr || !head->tiedTo.empty()},
                {"torch_dtype", elementType(matrixType(model)).name}};
    if (decoder.type == "gpt2") {
        config.update({{"n_embd", decoder.hidden},
                       {"n_inner", mlp},
                       {"n_layer", decoder.layers},
                       {"n_head", decoder.heads},
                       {"n_positions", decoder.context},
                       {"layer_norm_epsilon", decoder.normEpsilon},
                       {"activation_function", "gelu_new"}});
    } else {
        config.update({{"hidden_size", decoder.hidden},
                       {"intermediate_size", mlp},
                       {"num_hidden_layers", decoder.layers},
                       {"num_attention_heads", decoder.heads},
                       {"num_key_value_heads", decoder.keyValueHeads},
                       {"head_dim", decoder.headSize},
                       {"max_position_embeddings", decoder.context},
                       {"rms_norm_eps", decoder.normEpsilon},
                       {"rope_theta", decoder.ropeBase},
                       {"hidden_act", "silu"}});
    }
    config.update(decoder.settings);
    requireExactTensors(model, config,
                        {{Hidden, decoder.hidden},
                         {Vocabulary, vocabulary},
                         {Queries, checkedMul(decoder.heads, decoder.headSize)},
                         {Keys, checkedMul(decoder.keyValueHeads, decoder.headSize)},
                         {Fused, checkedMul(3, decoder.hidden)},
                         {Mlp, mlp},
                         {Head, decoder.headSize},
                         {Context, decoder.context}});
    return config;
}

void prepareTranslation(Job& job, Model& model) {
    const bool isGguf = model.container.format == "gguf";
    if (!isGguf && model.container.format != "meta") {
        // Such names without their settings: a lone rank, or an earlier export. A class of its own may have them too.
        const bool isMetas = model.find("layers.0.attention.wq.weight") != nullptr;
        if ((isMetas || model.find("blk.0.attn_norm.weight") != nullptr) &&
            (!model.hasConfig() || model.architecture != nullptr)) {
            model.translation = std::make_shared<const Translation>(
                Translation{isMetas ? "its tensors have Meta's names and no params.json is beside them"
                                    : "its tensors have GGUF's names without the GGUF's settings"});
        }
        return;
    }
    Translation translation;
    model.modelType = isGguf ? asText(ggufValue(model.container, "general.architecture")) : "llama";
    try {
        const Decoder decoder = isGguf ? describeGguf(job, model, translation) : describeMeta(model, translation);
        translation.config = configFor(model, decoder);
        model.modelType = decoder.type;
    } catch (const Untranslatable& reason) {
        translation.refusal = reason.what();
    } catch (const SizeOverflow&) {
        translation.refusal = "its sizes do not fit in 64 bits";
    }
    model.translation = std::make_shared<const Translation>(std::move(translation));
}

void translate(Model& model) {
    const std::shared_ptr<const Translation> translation = std::move(model.translation);
    if (!translation->refusal.empty()) {
        failAt(
            model.container.path,
            "it cannot be made a transformers folder, since {}; export a .safetensors file, which keeps its own names.",
            translation->refusal);
    }
    const Json& config = translation->config;
    const std::map<std::string, Expected> expected = expectedTensors(model, config);
    const bool pairsRows = model.modelType == "llama" || model.modelType == "mistral";
    for (Weight& weight : model.weights) {
        weight.isDropped = isRotaryTable(weight);
        if (weight.isDropped) {
            continue;
        }
        const auto& [name, row, isBias] = expected.at(weight.name);
        weight.name = name;
        weight.conv1d = model.modelType == "gpt2" && !isBias && row->inputs != None && contains(row->ggml, "#");
        if (weight.conv1d) {
            weight.values = transposed(weight.values);
        } else if (pairsRows && (contains(name, ".q_proj.") || contains(name, ".k_proj."))) {
            weight.values = withHalvesApart(weight.values, config["head_dim"].get<int64_t>());
        }
        weight.reference = weight.values;
        weight.translatedKey = weight.values->key();
    }
    Container& container = model.container;
    model.architecture = findArchitecture(model.modelType);
    container.properties.clear();
    for (const char* name : {metaParamsFileName, "checklist.chk"}) {
        container.sideFiles.erase(name);
    }
    writeConfig(model, config);
}

} // namespace ws
