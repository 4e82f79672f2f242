#include "model/translation/llama_fit.h"

#include "architecture/config_values.h"
#include "architecture/rope.h"
#include "model/translation/gguf_keys.h"

#include <cmath>
#include <set>

namespace ws {
namespace {

/// The config's keys that a formula reads, also through other formulas.
void collectKeys(const Family& family, std::string formula, std::set<std::string>& keys) {
    std::ranges::replace_if(formula, [](char letter) { return contains("()[]!*/%+-'", {&letter, 1}); }, ' ');
    for (const std::string& word : split(formula, ' ')) {
        if (word.starts_with('$')) {
            keys.insert(word.substr(1));
        }
        for (const char* table : {"/axes", "/settings"}) {
            if (const std::string inner = asText(member(family.fact(table), word.c_str())); !inner.empty()) {
                collectKeys(family, inner, keys);
            }
        }
    }
}

/// Gives settings that mean the same one value.
Json normalSetting(const std::string& name, const Json& value) {
    if (name == "activation") {
        const std::string text = asText(&value);
        return text == "swish"                                             ? Json("silu")
               : text == "gelu_python"                                     ? Json("gelu")
               : isOneOf(text, {"gelu_new", "gelu_fast", "gelu_accurate"}) ? Json("gelu_pytorch_tanh")
                                                                           : value;
    }
    const bool isOpenRange = name == "step_limits" && value.is_array() && value.size() == 2 && value[0] == 0 &&
                             contains(value[1].dump(), "Infinity");
    return isOpenRange ? Json() : value;
}

/// The largest difference in how far a pair turns for each position, over `scale` of the first's frequency.
template <typename Scale>
double largestTurnError(const Rope& wanted, const Rope& computed, Scale scale) {
    double largest = 0;
    for (const int64_t length : {int64_t{1}, wanted.originalContext + 1}) {
        const std::vector<float> first = wanted.frequencies(length);
        const std::vector<float> second = computed.frequencies(length);
        for (size_t pair = 0; pair < first.size(); ++pair) {
            largest = std::max(largest, static_cast<double>(std::abs(first[pair] - second[pair]) / scale(first[pair])));
        }
    }
    return largest;
}

class LlamaComparison {
public:
    LlamaComparison(const Architecture& wanted, const Architecture& computed)
        : wanted_(wanted), computed_(computed), family_(wanted.family()) {}

    LlamaFit compare() {
        for (int64_t layer = 0; layer < wanted_.size("layers"); ++layer) {
            compareSettings(layer);
            compareRows(layer);
            const bool attends = wanted_.hasBlock(Block::Attention, layer);
            fit_.queryFactors.push_back(attends ? compareAttention(layer) : 1);
        }
        return std::move(fit_);
    }

private:
    std::string differingKeys(const std::string& formula, int64_t layer) const {
        std::set<std::string> keys;
        collectKeys(family_, formula, keys);
        std::vector<std::string> named;
        for (const std::string& key : keys) {
            const Json value = wanted_.setting(key, layer);
            if (!isSameSetting(value, computed_.setting(key, layer)) &&
                (!value.is_null() || wanted_.config().contains(key))) {
                named.push_back(value.is_structured() ? key : fmt::format("{} to {}", key, value.dump()));
            }
        }
        return named.empty() ? join({keys.begin(), keys.end()}, " or ") : join(named, " and ");
    }

    [[noreturn]] void refuseFormula(const std::string& formula, int64_t layer) const {
        refuse("its config sets {}, which llama.cpp's {} does not follow", differingKeys(formula, layer),
               llamaNameOf(family_));
    }

    /// The others are compared by their effect, or only help to work another out.
    bool isCompared(const std::string& name) const {
        const Json& unchecked = family_.fact("/llama_cpp/unchecked");
        // Without layer types llama.cpp has no window, which is right for a text that fits in one.
        return (name != "layer_type" || computed_.config().contains("layer_types")) &&
               std::find(unchecked.begin(), unchecked.end(), name) == unchecked.end() &&
               !isOneOf(name, {"window", "slides", "rope_base", "qkv_bias", "output_bias", "mlp_bias", "score_size",
                               "score_scale", "leaves_scores_unscaled", "divides_scores_by_layer", "rotates_neighbors",
                               "query_growth", "query_growth_step", "draft_layers"});
    }

    void compareSettings(int64_t layer) const {
        for (const auto& [name, formula] : family_.fact("/settings").items()) {
            if (!formula.is_string() || !isCompared(name)) {
                continue;
            }
            const Json first = normalSetting(name, wanted_.value(name, layer));
            const Json second = normalSetting(name, computed_.value(name, layer));
            // llama.cpp has only the approximation, also for the families that are published with the exact GELU.
            if (!isSameSetting(first, second) && (first != "gelu_pytorch_tanh" || second != "gelu")) {
                refuseFormula(name, layer);
            }
        }
        for (const Json& formula : family_.fact("/blocks")) {
            if (wanted_.holds(asText(&formula), layer) != computed_.holds(asText(&formula), layer)) {
                refuseFormula(asText(&formula), layer);
            }
        }
    }

    void compareAxes(const JoinedAxes& dimension, int64_t layer) const {
        for (const AxisProduct& axes : dimension) {
            for (const std::string& axis : axes) {
                if (wanted_.size(axis, layer) != computed_.size(axis, layer)) {
                    refuseFormula(axis, layer);
                }
            }
        }
    }

    void compareRows(int64_t layer) const {
        for (const TensorRow& row : family_.rows) {
            if (!wanted_.hasRow(row, layer) || !wanted_.hasBlock(row.part.block, layer)) {
                continue;
            }
            // A bias that only llama.cpp has is written as zeros.
            if (!row.bias.empty() && wanted_.holds(row.bias, layer) && !computed_.holds(row.bias, layer)) {
                refuseFormula(row.bias, layer);
            }
            for (const JoinedAxes& dimension : row.dimensions) {
                compareAxes(dimension, layer);
            }
        }
    }

    /// Returns the factor for the layer's queries.
    double compareAttention(int64_t layer) {
        const auto length = [](int64_t window) { return window > 0 ? window : INT64_MAX; };
        if (wanted_.windowOf(layer) != computed_.windowOf(layer)) {
            limitContext(std::min(length(wanted_.windowOf(layer)), length(computed_.windowOf(layer))),
                         wanted_.holds("attends_in_chunks") ? wanted_.keyOf("window") : "sliding window");
        }
        const auto growsAfter = [&](const Architecture& architecture) {
            return length(architecture.holds("query_growth", layer) ? architecture.size("query_growth_step", layer)
                                                                    : 0);
        };
        if (!isSameSetting(wanted_.value("query_growth", layer), computed_.value("query_growth", layer)) ||
            growsAfter(wanted_) != growsAfter(computed_)) {
            limitContext(std::min(growsAfter(wanted_), growsAfter(computed_)) - 1,
                         "setting of " + differingKeys("query_growth query_growth_step", layer));
        }
        if (wanted_.holds("rotates", layer)) {
            compareRope(ropeOf(wanted_, layer), ropeOf(computed_, layer));
        }
        const double factor = scoreScaleOf(wanted_, layer) / scoreScaleOf(computed_, layer);
        return std::abs(factor - 1) < 1e-6 ? 1 : factor;
    }

    void limitContext(int64_t length, std::string cause) {
        if (length < (fit_.context > 0 ? fit_.context : wanted_.size("context"))) {
            fit_.context = std::max<int64_t>(length, 1);
            fit_.contextCause = std::move(cause);
        }
    }

    void compareRope(const Rope& wanted, const Rope& computed) {
        constexpr double tolerance = 1e-5;
        const auto agree = [](double first, double second) { return std::abs(first / second - 1) < tolerance; };
        const bool scalesAlike =
            wanted.size == computed.size && agree(wanted.attentionFactor(), computed.attentionFactor()) &&
            (!wanted_.holds("kv_latent") || agree(wanted.latentScoreFactor(), computed.latentScoreFactor()));
        if (scalesAlike &&
            largestTurnError(wanted, computed, [](float frequency) { return frequency + 1e-20F; }) < tolerance) {
            if (wanted.kind == "longrope" && wanted.frequencies(1) != wanted.frequencies(wanted.originalContext + 1)) {
                note(fmt::format("llama.cpp rotates by long_factor whenever its context is set above {0} tokens, and "
                                 "transformers only once a text is that long; run shorter texts with -c {0}.",
                                 wanted.originalContext));
            }
            return;
        }
        // In radians for each token. The family's published settings are off by half of this.
        constexpr double roundingError = 5e-4;
        if (scalesAlike && isTrue(&family_.fact("/gguf/rounds_yarn")) &&
            wanted.stated.value("truncate", Json()) == false &&
            largestTurnError(wanted, computed, [](float /*frequency*/) { return 1.F; }) < roundingError) {
            note("llama.cpp rounds the ends of YaRN's ramp whatever truncate says, which changes the logits slightly.");
            return;
        }
        refuse("llama.cpp's {} does not follow its rope_parameters, {}", llamaNameOf(family_), wanted.stated.dump());
    }

    void note(const std::string& text) {
        if (std::ranges::count(fit_.notes, text) == 0) {
            fit_.notes.push_back(text);
        }
    }

    const Architecture& wanted_;
    const Architecture& computed_;
    const Family& family_;
    LlamaFit fit_;
};

} // namespace

LlamaFit fitToLlamaCpp(const Architecture& wanted, const Architecture& computed) {
    if (isTrue(&wanted.family().fact("/gguf/heads_fill_hidden")) && !wanted.holds("heads * head_size == hidden")) {
        refuse("its heads, by their number and head_dim, do not add up to its hidden size, as they must for "
               "llama.cpp's {}",
               llamaNameOf(wanted.family()));
    }
    return LlamaComparison(wanted, computed).compare();
}

} // namespace ws
