#include "architecture/role.h"

#include "base/text.h"

#include <algorithm>
#include <array>

namespace ws {
namespace {

using Names = std::initializer_list<std::string_view>;

/// Whether `name` is one of `tails`, or ends in one after a dot.
bool endsInPath(std::string_view name, Names tails) {
    return std::ranges::any_of(tails, [&](std::string_view tail) {
        return name.ends_with(tail) && (name.size() == tail.size() || name[name.size() - tail.size() - 1] == '.');
    });
}

/// A module's name without the keys under which training scripts keep the model.
std::string_view withoutWrappers(std::string_view module) {
    while (module.find('.') != std::string_view::npos && isWrapperKey(module.substr(0, module.find('.')))) {
        module.remove_prefix(module.find('.') + 1);
    }
    return module;
}

bool isTrainingState(std::string_view name) {
    // A distributed checkpoint keys an optimizer's state by the parameters' names, at any depth.
    const size_t state = name.find(".state.");
    if (state != std::string_view::npos && lastPart(name.substr(0, state)).starts_with("opt")) {
        return true;
    }
    if (isOneOf(lastPart(name), {"weight", "bias"})) {
        return false;
    }
    const std::string_view top = name.substr(0, name.find('.'));
    return top.starts_with("optimizer") || top.ends_with("rng_state") ||
           isOneOf(top, {"optim", "lr_scheduler", "lr_schedulers", "scheduler", "rng", "callbacks", "loops"}) ||
           isOneOf(lastPart(name), {"exp_avg", "exp_avg_sq", "max_exp_avg_sq", "momentum_buffer"});
}

bool isBuffer(std::string_view name, const Shape& shape) {
    const bool isObserver = contains(name, "activation_post_process.") || contains(name, "weight_fake_quant.");
    // Nearly every tensor is one of these, and a model may have a hundred thousand.
    if (name.ends_with(".weight") && !isObserver && !contains(name, "rope_") && !contains(name, ".quant_state.")) {
        return false;
    }
    const bool isCausalMask =
        shape.size() == 4 && endsInPath(name, {"attn.bias", "attention.bias", "crossattention.bias"});
    const bool isRotaryTable =
        endsInPath(name, {"rope.freqs", "rope_freqs.weight", "rope_factors_long.weight", "rope_factors_short.weight"});
    const bool isCodebookState =
        endsInPath(name, {"codebook.embed", "codebook.embed_avg", "codebook.cluster_size", "codebook.inited"});
    const bool isCounter = shape.empty() && isOneOf(lastPart(name), {"step", "global_step", "epoch"});
    const bool isNoiseSchedule =
        contains(lastPart(name), "alphas_cumprod") || lastPart(name).starts_with("posterior_") || name == "betas";
    return isCausalMask || isCodebookState || isCounter || isNoiseSchedule || isRotaryTable || isObserver ||
           isQuantizationSideData(name) ||
           isOneOf(lastPart(name), {"_u",
                                    "_v",
                                    "pe",
                                    "attn_mask",
                                    "relative_coords_table",
                                    "anchors",
                                    "anchor_grid",
                                    "e_score_correction_bias",
                                    "expert_bias",
                                    "layer_scalar",
                                    "freqs_cis",
                                    "cos_cached",
                                    "sin_cached",
                                    "running_mean",
                                    "running_var",
                                    "num_batches_tracked",
                                    "inv_freq",
                                    "masked_bias",
                                    "causal_mask",
                                    "final_logits_bias",
                                    "weight_mask",
                                    "bias_mask"});
}

bool isEmbeddingModule(const std::string& module) {
    const std::string last = lowerCase(lastPart(module));
    return isOneOf(last, {"wte", "wpe", "shared", "embed", "emb", "embed_in", "embed_tokens", "embed_positions",
                          "tokens_embed", "positions_embed", "tok_emb", "pos_emb", "token_emb", "token_embd",
                          "position_embd", "token_types", "pos_embed", "relative_attention_bias", "rel_attn_embed"}) ||
           last.ends_with("embedding") || last.ends_with("embeddings") || last.ends_with("embedding_table");
}

bool isLanguageHeadModule(std::string_view module) {
    return isOneOf(withoutWrappers(module), {"output", "proj_out"}) ||
           endsInPath(module, {"lm_head", "lm_head.decoder", "embed_out", "vocab_projector", "cls.predictions",
                               "cls.predictions.decoder"});
}

} // namespace

std::string_view roleName(Role role) {
    constexpr std::array<std::string_view, 11> names{"linear",    "convolution", "embedding", "head", "norm", "bias",
                                                     "parameter", "buffer",      "optimizer", "ema",  "part"};
    return names[static_cast<size_t>(role)];
}

std::string moduleOf(const std::string& name) {
    const size_t dot = name.rfind('.');
    return dot == std::string::npos ? "" : name.substr(0, dot);
}

std::string siblingOf(const std::string& name, std::string_view leaf) {
    return name.substr(0, name.rfind('.') + 1).append(leaf);
}

std::string withoutNumbers(std::string_view name) {
    // With room for the few characters that callers add.
    std::string pattern(name.size() + 4, '\0');
    size_t length = 0;
    for (size_t at = 0; at < name.size();) {
        size_t end = at;
        while (end < name.size() && name[end] >= '0' && name[end] <= '9') {
            ++end;
        }
        const bool isNumber = end > at && (at == 0 || name[at - 1] == '.') && (end == name.size() || name[end] == '.');
        pattern[length++] = isNumber ? '*' : name[at];
        at = isNumber ? end : at + 1;
    }
    pattern.resize(length);
    return pattern;
}

bool isWrapperKey(std::string_view key) {
    return isOneOf(key, {"state_dict", "model_state_dict", "model", "module", "_orig_mod", "app"});
}

bool isQuantizationSideData(std::string_view name) {
    return contains(name, ".quant_state.") ||
           isOneOf(
               lastPart(name),
               {"absmax",       "quant_map",          "nested_absmax",    "nested_quant_map",    "SCB",
                "weight_scale", "weight_scale_inv",   "weight_scale_2",   "weight_global_scale", "weight_zero_point",
                "input_scale",  "input_global_scale", "input_zero_point", "output_scale",        "k_scale",
                "v_scale",      "kv_scale",           "q_scale",          "prob_scale",          "k_zero_point",
                "v_zero_point", "scaled_fp8"});
}

bool isInNumberedBlock(const std::string& name) {
    for (size_t at = 0; at < name.size(); ++at) {
        if (name[at] >= '0' && name[at] <= '9' && (at == 0 || name[at - 1] == '.')) {
            return true;
        }
    }
    return false;
}

bool isTokenEmbeddingName(const std::string& name) {
    const std::string module = moduleOf(name);
    const std::string last = lowerCase(lastPart(module));
    return lastPart(name) == "weight" && isEmbeddingModule(module) && last != "wpe" &&
           std::ranges::none_of(Names{"pos", "type", "relative", "patch"},
                                [&](std::string_view word) { return contains(last, word); });
}

bool isLanguageHeadName(const std::string& name) {
    return isLanguageHeadModule(moduleOf(name));
}

Role guessParameterRole(const std::string& name, const Shape& shape) {
    const std::string_view leaf = lastPart(name);
    if (leaf == "bias" || leaf == "beta") {
        return Role::Bias;
    }
    std::string module = moduleOf(name);
    // PEFT wraps a module without changing what it is.
    if (isOneOf(lastPart(module), {"base_layer", "original_module", "modules_to_save"})) {
        module = moduleOf(module);
    }
    if (leaf != "weight" && leaf != "gamma") {
        return Role::Other;
    }
    if (shape.size() < 2 || leaf == "gamma" || lowerCase(lastPart(module)).ends_with("norm")) {
        return Role::Norm;
    }
    if (shape.size() > 2) {
        // GGUF stacks the experts of a mixture.
        return module.ends_with("_exps") ? Role::Linear : Role::Convolution;
    }
    if (isLanguageHeadModule(module) ||
        isOneOf(withoutWrappers(module), {"classifier", "score", "qa_outputs", "head"})) {
        return Role::Head;
    }
    return isEmbeddingModule(module) ? Role::Embedding : Role::Linear;
}

Role guessRole(const std::string& name, DType dtype, const Shape& shape) {
    if (isTrainingState(name)) {
        return Role::Optimizer;
    }

    // Integers cannot be trained, so they are parameters only as quantized weights.
    const bool canBeParameter =
        isFloat(dtype) || elementType(dtype).kind == NumberKind::Complex || lastPart(name) == "weight";
    return !canBeParameter || isBuffer(name, shape) ? Role::Buffer : guessParameterRole(name, shape);
}

} // namespace ws
