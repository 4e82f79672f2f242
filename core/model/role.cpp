#include "model/role.h"

#include "base/text.h"

#include <algorithm>
#include <array>

namespace ws {
namespace {

using Names = std::initializer_list<std::string_view>;

bool isOneOf(std::string_view text, Names names) {
    return std::ranges::find(names, text) != names.end();
}

std::string_view lastPart(std::string_view name) {
    return name.substr(name.rfind('.') + 1);
}

/// Whether `name` is one of `tails`, or ends in one after a dot.
bool endsInPath(std::string_view name, Names tails) {
    return std::ranges::any_of(tails, [&](std::string_view tail) {
        return name.ends_with(tail) && (name.size() == tail.size() || name[name.size() - tail.size() - 1] == '.');
    });
}

/// A module's name without the keys under which training scripts keep the model.
std::string_view withoutWrappers(std::string_view module) {
    while (module.find('.') != std::string_view::npos &&
           isOneOf(module.substr(0, module.find('.')),
                   {"state_dict", "model_state_dict", "model", "module", "_orig_mod"})) {
        module.remove_prefix(module.find('.') + 1);
    }
    return module;
}

bool isTrainingState(std::string_view name) {
    if (isOneOf(lastPart(name), {"weight", "bias"})) {
        return false;
    }
    const std::string_view top = name.substr(0, name.find('.'));
    return top.starts_with("optimizer") || top.ends_with("rng_state") ||
           isOneOf(top, {"optim", "lr_scheduler", "lr_schedulers", "scheduler", "rng", "callbacks", "loops"}) ||
           isOneOf(lastPart(name), {"exp_avg", "exp_avg_sq", "max_exp_avg_sq", "momentum_buffer"});
}

bool isBuffer(std::string_view name, const Shape& shape) {
    const bool isCausalMask =
        shape.size() == 4 && endsInPath(name, {"attn.bias", "attention.bias", "crossattention.bias"});
    return isCausalMask ||
           isOneOf(lastPart(name), {"running_mean", "running_var", "num_batches_tracked", "inv_freq", "masked_bias",
                                    "causal_mask", "final_logits_bias", "weight_mask", "bias_mask"});
}

bool isEmbeddingModule(const std::string& module) {
    const std::string last = lowerCase(lastPart(module));
    return isOneOf(last, {"wte", "wpe", "shared", "embed", "emb", "embed_in", "embed_tokens", "embed_positions",
                          "tokens_embed", "positions_embed", "tok_emb", "pos_emb", "token_emb", "token_embd",
                          "pos_embed", "relative_attention_bias"}) ||
           last.ends_with("embedding") || last.ends_with("embeddings") || last.ends_with("embedding_table");
}

} // namespace

std::string_view roleName(Role role) {
    constexpr std::array<std::string_view, 10> names{"linear", "convolution", "embedding", "head",      "norm",
                                                     "bias",   "parameter",   "buffer",    "optimizer", "ema"};
    return names[static_cast<size_t>(role)];
}

std::string moduleOf(const std::string& name) {
    const size_t dot = name.rfind('.');
    return dot == std::string::npos ? "" : name.substr(0, dot);
}

bool isEmaName(const std::string& name) {
    const std::string_view inner = withoutWrappers(name);
    const size_t dot = inner.find('.');
    return dot != std::string_view::npos && contains("_" + lowerCase(inner.substr(0, dot)) + "_", "_ema_");
}

bool isInNumberedBlock(const std::string& name) {
    return matchesGlob("*.[0-9]*", "." + name);
}

bool isTokenEmbeddingName(const std::string& name) {
    const std::string module = moduleOf(name);
    const std::string last = lowerCase(lastPart(module));
    return lastPart(name) == "weight" && isEmbeddingModule(module) && last != "wpe" &&
           std::ranges::none_of(Names{"pos", "type", "relative", "patch"},
                                [&](std::string_view word) { return contains(last, word); });
}

bool isLanguageHeadName(const std::string& name) {
    const std::string module = moduleOf(name);
    return withoutWrappers(module) == "output" || withoutWrappers(module) == "proj_out" ||
           endsInPath(module, {"lm_head", "lm_head.decoder", "embed_out", "vocab_projector", "cls.predictions",
                               "cls.predictions.decoder"});
}

Role guessParameterRole(const std::string& name, const Shape& shape) {
    const std::string_view leaf = lastPart(name);
    if (leaf == "bias" || leaf == "beta") {
        return Role::Bias;
    }
    const std::string module = moduleOf(name);
    if (leaf != "weight" && leaf != "gamma") {
        return Role::Other;
    }
    if (shape.size() < 2 || leaf == "gamma" || lowerCase(lastPart(module)).ends_with("norm")) {
        return Role::Norm;
    }
    if (shape.size() > 2) {
        return Role::Convolution;
    }
    if (isLanguageHeadName(name) || isOneOf(withoutWrappers(module), {"classifier", "score", "qa_outputs", "head"})) {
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
