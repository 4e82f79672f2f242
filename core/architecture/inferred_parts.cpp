#include "architecture/inferred_parts.h"

#include "base/text.h"

#include <algorithm>
#include <unordered_map>

namespace ws {
namespace {

template <typename Value>
using WordTable = std::unordered_map<std::string_view, Value>;

template <typename Value>
WordTable<Value> wordTable(std::initializer_list<std::pair<Value, std::vector<std::string_view>>> rows) {
    WordTable<Value> table;
    for (const auto& [value, words] : rows) {
        for (const std::string_view word : words) {
            table.emplace(word, value);
        }
    }
    return table;
}

template <typename Value>
Value meaningOf(const WordTable<Value>& table, std::string_view word) {
    const auto found = table.find(word);
    return found != table.end() ? found->second : Value();
}

template <typename Visit>
void forEachWord(std::string_view name, const Visit& visit) {
    for (size_t start = 0; start < name.size();) {
        const size_t end = std::min(name.find('.', start), name.size());
        visit(name.substr(start, end - start));
        start = end + 1;
    }
}

Component componentOfWord(std::string_view word) {
    using enum Component;
    static const auto table = wordTable<Component>({
        {Vision,
         {"vision_tower", "visual", "vision_model", "vision_encoder", "vision_backbone", "vision", "vpm", "vit_model",
          "vision_embed_tokens", "image_embed", "image_encoder", "image_tower", "video_tower", "vqmodel",
          "vision_tokenizer", "high_res_vision_model", "high_res_vision_neck"}},
        {Audio, {"audio_tower", "audio_model", "audio_encoder", "audio_embed", "speech_encoder", "apm"}},
        {Projector,
         {"multi_modal_projector",
          "mm_projector",
          "projector",
          "connector",
          "merger",
          "deepstack_merger_list",
          "embed_vision",
          "embed_audio",
          "vision_projection",
          "vision_language_adapter",
          "patch_merger",
          "mlp1",
          "resampler",
          "resampler_model",
          "vision_adapter",
          "high_res_vision_proj",
          "visual_projection",
          "aligner",
          "qformer",
          "language_projection"}},
        {Draft, {"mtp", "nextn", "mtp_layers"}},
    });
    return meaningOf(table, word);
}

Block blockOfWord(std::string_view word) {
    using enum Block;
    static const auto table = wordTable<Block>({
        {Attention, {"self_attn", "attn", "attention", "self_attention", "selfattention", "attn1"}},
        {CrossAttention,
         {"cross_attn", "encoder_attn", "crossattention", "cross_attention", "encdecattention", "attn2"}},
        {Recurrent, {"mamba", "mixer", "linear_attn", "ssm", "shortconv", "temporal_block"}},
        {Mlp, {"mlp", "ffn", "ff", "feed_forward", "densereludense", "intermediate", "block_sparse_moe", "moe"}},
        {Experts, {"experts", "local_experts", "switch_mlp"}},
        {SharedExperts, {"shared_expert", "shared_experts", "shared_mlp"}},
        {Router,
         {"router", "shared_expert_gate", "ffn_gate_inp", "ffn_gate_inp_shexp", "exp_probs_b", "moe_statics",
          "e_score_correction_bias", "expert_bias"}},
    });
    if (const Block block = meaningOf(table, word); block != None) {
        return block;
    }
    return word.ends_with("_exps")       ? Experts
           : word.ends_with("_shexp")    ? SharedExperts
           : word.starts_with("attn_")   ? Attention
           : word.starts_with("ffn_")    ? Mlp
           : word.starts_with("ssm_")    ? Recurrent
           : contains(word, "per_layer") ? LayerInput
                                         : None;
}

Slot slotOfWord(std::string_view word) {
    using enum Slot;
    static const auto table = wordTable<Slot>({
        {Query, {"q_proj", "query", "q", "wq", "to_q", "q_lin", "attn_q", "q_b_proj", "attn_q_b"}},
        {Key, {"k_proj", "key", "k", "wk", "to_k", "k_lin", "attn_k"}},
        {Value, {"v_proj", "value", "v", "wv", "to_v", "v_lin", "attn_v"}},
        {QueryKeyValue, {"qkv", "qkv_proj", "query_key_value", "c_attn", "wqkv", "attn_qkv", "in_proj_weight"}},
        {Latent, {"q_a_proj", "kv_a_proj_with_mqa", "kv_b_proj", "attn_q_a", "attn_kv_a_mqa", "attn_kv_b"}},
        {Input, {"in_proj", "in_proj_qkv", "in_proj_qkvz", "in_proj_z", "x_proj", "dt_proj", "ssm_in"}},
        {Output, {"o_proj", "out_proj", "o", "wo", "to_out", "out_lin", "attn_output", "c_proj", "ssm_out"}},
        {Gate, {"gate_proj", "w1", "wi_0", "ffn_gate", "ffn_gate_exps", "ffn_gate_shexp"}},
        {Up,
         {"up_proj", "w3", "wi", "wi_1", "fc1", "linear_fc1", "lin1", "c_fc", "fc_in", "dense_h_to_4h", "ffn_up",
          "ffn_up_exps", "ffn_up_shexp"}},
        {GateUp, {"gate_up_proj", "input_linear", "ffn_gate_up_exps"}},
        {Down,
         {"down_proj", "w2", "fc2", "linear_fc2", "lin2", "fc_out", "dense_4h_to_h", "output_linear", "ffn_down",
          "ffn_down_exps", "ffn_down_shexp"}},
        {State,
         {"a_log", "dt_bias", "in_proj_a", "in_proj_b", "in_proj_ba", "ssm_a", "ssm_d", "ssm_dt", "ssm_conv1d",
          "ssm_alpha", "ssm_beta", "ssm_ba"}},
    });
    return meaningOf(table, word);
}

/// The innermost word that names one counts, except that what lies in an expert or a router belongs to it.
Part partOfWords(std::string_view name, bool hasExperts) {
    Part part;
    forEachWord(name, [&](std::string_view word) {
        const bool isRouter = hasExperts && isOneOf(word, {"gate", "wg"}) && part.block != Block::Experts &&
                              part.block != Block::SharedExperts && part.block != Block::Attention;
        const Block block = isRouter ? Block::Router : blockOfWord(word);
        const bool staysInOuter = (block == Block::Mlp && part.block >= Block::Experts) ||
                                  (block == Block::Attention && part.block == Block::CrossAttention);
        part.block = block != Block::None && !staysInOuter ? block : part.block;
        const Slot slot = slotOfWord(word);
        part.slot = slot != Slot::Other ? slot : part.slot;
    });
    return part;
}

/// Some families call every block a mixer, and some put a block's matrices straight into the layer.
void settleBlockBySlot(Part& part) {
    const bool attends = part.slot >= Slot::Query && part.slot <= Slot::Latent;
    if (part.block == Block::None || part.block == Block::Recurrent) {
        part.block = part.slot >= Slot::Gate ? Block::Mlp : attends ? Block::Attention : part.block;
    }
    if (part.slot == Slot::Output && part.block >= Block::Mlp && part.block <= Block::SharedExperts) {
        part.slot = Slot::Down;
    }
    if (part.block == Block::Router) {
        part.slot = Slot::Other;
    }
}

/// Stacked experts and their router have a row for each expert.
void settleBlockByShape(Part& part, const std::string& name, const Shape& shape, int64_t experts) {
    const std::string module = moduleOf(name);
    const std::string_view last = lastPart(module);
    const bool hasRowForEachExpert = experts > 1 && !shape.empty() && shape.front() == experts;
    const bool isLoose = part.block == Block::Mlp || (part.block == Block::None && isInNumberedBlock(name));
    const bool isStack = shape.size() == 3 && (last.ends_with("put_linear") || (hasRowForEachExpert && isLoose));
    if (isStack && !contains(last, "conv")) {
        part.block = Block::Experts;
    } else if (hasRowForEachExpert && shape.size() == 2 && isLoose && part.slot == Slot::Other) {
        part.block = Block::Router;
    }
}

Slot slotOfDense(Block block, std::string_view module) {
    if (block == Block::Attention || block == Block::CrossAttention) {
        return Slot::Output;
    }
    return module.ends_with("intermediate.dense") ? Slot::Up
           : module.ends_with("output.dense")     ? Slot::Down
                                                  : Slot::Other;
}

Part embeddingPart(const std::string& name, const Part& byWords) {
    const Block block = byWords.block == Block::None ? Block::Embedding : byWords.block;
    return {block, isTokenEmbeddingName(name)                       ? Slot::Tokens
                   : contains(name, "pos") || contains(name, "wpe") ? Slot::Positions
                                                                    : Slot::Other};
}

} // namespace

Component inferComponent(std::string_view name) {
    // llama.cpp's files of towers.
    if (name.starts_with("v.") || name.starts_with("a.") || name.starts_with("mm.")) {
        return name[0] == 'v' ? Component::Vision : name[0] == 'a' ? Component::Audio : Component::Projector;
    }
    Component component = Component::Main;
    forEachWord(name, [&](std::string_view word) {
        const Component named = componentOfWord(word);
        component = component == Component::Main || named == Component::Projector ? named : component;
    });
    return component;
}

bool suggestsLanguageModel(std::string_view name) {
    bool suggests = false;
    forEachWord(name, [&](std::string_view word) {
        suggests = suggests || isOneOf(word, {"language_model", "llm", "lm_head", "embed_tokens", "tok_embeddings",
                                              "token_embd", "wte"});
    });
    return suggests;
}

Part inferPart(const std::string& name, const Shape& shape, Role role, int64_t experts) {
    const std::string folded = lowerCase(name);
    Part part = partOfWords(folded, experts > 0);
    const std::string module = moduleOf(folded);
    const std::string_view last = lastPart(module);
    if (role == Role::Norm || (role == Role::Bias && (contains(last, "norm") || last.starts_with("ln")))) {
        return {part.block, Slot::Norm};
    }
    if (last.starts_with("embed_tokens_per_layer") || last == "per_layer_token_embd") {
        return {Block::LayerInput, Slot::Tokens};
    }
    if (role == Role::Embedding) {
        return embeddingPart(name, part);
    }
    if (role == Role::Head || isLanguageHeadName(name)) {
        return {Block::Head, isLanguageHeadName(name) ? Slot::Logits : Slot::Other};
    }
    if (part.slot == Slot::Other && isOneOf(last, {"dense", "proj"})) {
        part.slot = slotOfDense(part.block, module);
    }
    settleBlockBySlot(part);
    settleBlockByShape(part, folded, shape, experts);
    // A short filter over time for each channel is a state too, whatever holds it.
    const bool isDepthwise = shape.size() == 3 && shape[1] == 1 && contains(last, "conv");
    if ((part.block == Block::Recurrent && part.slot == Slot::Other && role != Role::Linear) ||
        (isDepthwise && isInNumberedBlock(name) && (part.block == Block::Recurrent || contains(module, "conv.conv")))) {
        return {Block::Recurrent, Slot::State};
    }
    return part;
}

} // namespace ws
