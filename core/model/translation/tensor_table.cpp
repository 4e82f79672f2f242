#include "model/translation/tensor_table.h"

#include "formats/gguf/reader.h"
#include "tensor/layout.h"

#include <span>

namespace ws {
namespace {

/// One module. A "#" stands for a layer's number.
struct Row {
    std::string_view ggml;
    std::string_view meta;
    std::string_view transformers;
    DecoderSize outputs;
    DecoderSize inputs = DecoderSize::None;
};

using enum DecoderSize;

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

std::span<const Row> rowsFor(std::string_view type) {
    return type == "gpt2" ? std::span<const Row>(gpt2Rows) : llamaRows;
}

std::string numbered(std::string_view pattern, int64_t layer) {
    const size_t mark = pattern.find('#');
    return mark == std::string_view::npos
               ? std::string(pattern)
               : fmt::format("{}{}{}", pattern.substr(0, mark), layer, pattern.substr(mark + 1));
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
    // Mistral's class reads neither key, and Qwen3's only one.
    const bool isMlp = contains(module, ".mlp.");
    return module.ends_with("_proj") && type != "mistral" && (type != "qwen3" || !isMlp) &&
           isTrue(member(config, isMlp ? "mlp_bias" : "attention_bias"));
}

} // namespace

Shape DecoderTensor::shapeIn(const Decoder& decoder) const {
    const std::map<DecoderSize, int64_t> sizes{{Hidden, decoder.hidden},
                                               {Vocabulary, decoder.vocabulary},
                                               {Queries, checkedMul(decoder.heads, decoder.headSize)},
                                               {Keys, checkedMul(decoder.keyValueHeads, decoder.headSize)},
                                               {Fused, checkedMul(3, decoder.hidden)},
                                               {Mlp, decoder.mlp},
                                               {Head, decoder.headSize},
                                               {Context, decoder.context}};
    return inputs == None ? Shape{sizes.at(outputs)} : Shape{sizes.at(outputs), sizes.at(inputs)};
}

std::string_view classOfDecoder(std::string_view type) {
    const bool isTranslated = isOneOf(type, {"llama", "mistral", "qwen2", "qwen3", "gpt2"});
    return isTranslated ? findArchitecture(type)->decoder.className : std::string_view();
}

std::string withoutBase(const std::string& name) {
    return name.starts_with("model.") || name.starts_with("transformer.") ? name.substr(name.find('.') + 1) : name;
}

bool isLeftOver(const Weight& weight) {
    return weight.name.ends_with("rotary_emb.inv_freq") || weight.name.ends_with(".attn.bias") ||
           weight.name.ends_with(".attn.masked_bias") || weight.role == Role::Optimizer || weight.role == Role::Ema ||
           (weight.role == Role::Buffer && isQuantizationSideData(weight.name));
}

bool isRotaryTable(const Weight& weight) {
    return weight.name == "rope_freqs.weight" || weight.name.ends_with("rope.freqs");
}

void requireFit(const Weight& weight, const DecoderTensor& tensor, const Decoder& decoder, bool isTransposed) {
    Shape shape = tensor.shapeIn(decoder);
    if (isTransposed) {
        std::ranges::reverse(shape);
    }
    if (weight.values->shape() != shape || weight.values->elements() == 0 || !isWideFloat(weight.values->dtype()) ||
        weight.isNested()) {
        refuse("'{}' is {} of {} where its config calls for {} floats", weight.name,
               formatShape(weight.values->shape()), weight.typeName(), formatShape(shape));
    }
}

std::vector<DecoderTensor> decoderTensors(const Json& config, bool hasHead) {
    const std::string type = asText(member(config, "model_type"));
    const int64_t layers = asSize(member(config, type == "gpt2" ? "n_layer" : "num_hidden_layers")).value_or(0);
    std::vector<DecoderTensor> tensors;
    for (const Row& row : rowsFor(type)) {
        if ((row.outputs == Head && type != "qwen3") || (row.ggml == "output" && !hasHead)) {
            continue;
        }
        const bool isInLayer = contains(row.ggml, "#");
        const bool pairsRows =
            isOneOf(type, {"llama", "mistral"}) && isOneOf(row.ggml, {"blk.#.attn_q", "blk.#.attn_k"});
        const auto add = [&](const char* leaf, DecoderSize inputs) {
            for (int64_t layer = 0; layer < (isInLayer ? layers : 1); ++layer) {
                tensors.push_back({numbered(row.ggml, layer) + leaf, numbered(row.meta, layer) + leaf,
                                   numbered(row.transformers, layer) + leaf, row.outputs, inputs,
                                   type == "gpt2" && isInLayer && inputs != None, pairsRows});
            }
        };
        add(".weight", row.inputs);
        if (hasBias(row, config)) {
            add(".bias", None);
        }
    }
    return tensors;
}

std::string transformersNameOf(std::string_view type, const std::string& ggmlName) {
    const int64_t layer = ggufLayerOf(ggmlName);
    const std::string module = moduleOf(ggmlName);
    for (const Row& row : classOfDecoder(type).empty() ? std::span<const Row>() : rowsFor(type)) {
        if (lastPart(row.ggml) == lastPart(module) && numbered(row.ggml, layer) == module) {
            return numbered(row.transformers, layer) + ggmlName.substr(module.size());
        }
    }
    return {};
}

TensorPtr withHalvesApart(const TensorPtr& tensor, int64_t headSize) {
    const int64_t rows = tensor->shape().front();
    const int64_t columns = tensor->elements() / rows;
    return reshaped(
        stridedView(tensor, {rows / headSize, 2, headSize / 2, columns}, {headSize * columns, columns, 2 * columns, 1}),
        tensor->shape());
}

TensorPtr withRowsPaired(const TensorPtr& tensor, int64_t headSize) {
    const int64_t rows = tensor->shape().front();
    const int64_t columns = tensor->elements() / rows;
    return reshaped(stridedView(tensor, {rows / headSize, headSize / 2, 2, columns},
                                {headSize * columns, columns, headSize / 2 * columns, 1}),
                    tensor->shape());
}

} // namespace ws
