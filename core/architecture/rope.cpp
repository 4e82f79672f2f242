#include "architecture/rope.h"

#include "architecture/config_values.h"
#include "base/text.h"

#include <cmath>
#include <numbers>

namespace ws {
namespace {

constexpr const char* originalContextKey = "original_max_position_embeddings";
constexpr const char* rotatedShareKey = "partial_rotary_factor";

/// Before transformers 5 the scaling was in `rope_scaling` and the base beside it. Now both are in `rope_parameters`,
/// which may have an entry for each type of layer.
Json statedRope(const Architecture& architecture, int64_t layer) {
    const Json* scaling = setting(architecture.config(), "rope_scaling");
    const bool hasScaling = scaling != nullptr && !scaling->empty();
    const Json* parameters = setting(architecture.config(), "rope_parameters");
    Json stated = parameters != nullptr ? *parameters : architecture.family().fact("/default_rope");
    if (!architecture.holds("rope_by_layer_type")) {
        return hasScaling ? *scaling : stated.is_null() ? Json::object() : stated;
    }
    const Json type = architecture.value("layer_type", layer);
    const Json* own = setting(stated, asText(&type).c_str());
    if (own == nullptr && (stated.contains("rope_type") || stated.contains("rope_theta"))) {
        refuse("its rope_parameters have no entry for {}", type.dump());
    }
    Json chosen = own != nullptr ? *own : Json::object();
    if (hasScaling && type == "full_attention" && chosen.is_object()) {
        // transformers has set this default by then, so that the older key "type" would be ignored.
        chosen.emplace("rope_type", "default");
        chosen.merge_patch(*scaling);
    }
    return chosen;
}

std::string ropeKindOf(const Architecture& architecture, const Json& stated) {
    const Json* named = setting(stated, "rope_type");
    named = named != nullptr ? named : setting(stated, "type");
    std::string kind = named != nullptr ? asText(named) : "default";
    if (architecture.holds("reads_yarn_as_longrope") && isOneOf(kind, {"su", "yarn"})) {
        kind = "longrope";
    }
    if (!stated.is_object() ||
        !isOneOf(kind, {"default", "linear", "dynamic", "yarn", "llama3", "longrope", "proportional"})) {
        refuse("its RoPE scaling {} is not supported there", (named != nullptr ? *named : stated).dump());
    }
    for (const auto& [key, value] : stated.items()) {
        // A text has the same position in all of mrope's sections, so they change nothing.
        if (!value.is_null() && !isOneOf(key, {"rope_type",
                                               "type",
                                               "rope_theta",
                                               "factor",
                                               originalContextKey,
                                               "low_freq_factor",
                                               "high_freq_factor",
                                               "attention_factor",
                                               "beta_fast",
                                               "beta_slow",
                                               "truncate",
                                               "finetuned",
                                               rotatedShareKey,
                                               "mscale",
                                               "mscale_all_dim",
                                               "short_factor",
                                               "long_factor",
                                               "mrope_section",
                                               "mrope_interleaved",
                                               "llama_4_scaling_beta",
                                               "max_position_embeddings"})) {
            refuse("its RoPE settings have {}, which is not supported there", key);
        }
    }
    return kind;
}

/// 0 where it is absent, as transformers takes it.
double mscaleIn(const Rope& rope, const char* key) {
    const Json* value = setting(rope.stated, key);
    return value == nullptr || *value == 0 ? 0 : numberIn(rope.stated, key);
}

/// YaRN leaves the pairs that turn often within the original context, slows those that do not, and blends between.
double yarnDivisor(const Rope& rope, int64_t pair) {
    const auto size = static_cast<double>(rope.size);
    const auto pairTurning = [&](double turns) {
        return size * std::log(static_cast<double>(rope.originalContext) / (turns * 2 * std::numbers::pi)) /
               (2 * std::log(rope.base));
    };
    double first = pairTurning(numberIn(rope.stated, "beta_fast", 32));
    double last = pairTurning(numberIn(rope.stated, "beta_slow", 1));
    if (rope.stated.value("truncate", Json(true)) == true) {
        first = std::floor(first);
        last = std::ceil(last);
    }
    first = std::max(first, 0.0);
    last = std::min(last, size - 1);
    const double slowed =
        std::clamp((static_cast<double>(pair) - first) / (last == first ? 1e-3 : last - first), 0.0, 1.0);
    return 1 / (1 - slowed + slowed / rope.factor);
}

double llama3DivisorOf(const Rope& rope, int64_t pair) {
    const double low = numberIn(rope.stated, "low_freq_factor");
    const double high = numberIn(rope.stated, "high_freq_factor");
    if (high < low) {
        refuse("its high_freq_factor is below its low_freq_factor");
    }
    const double turns = static_cast<double>(rope.originalContext) * rope.plainFrequency(pair) / (2 * std::numbers::pi);
    // Llama 4 states the two as equal, and so has no pairs between.
    const double kept = turns <= low ? 0 : turns >= high ? 1 : (turns - low) / (high - low);
    return 1 / ((1 - kept) / rope.factor + kept);
}

double longRopeDivisor(const Rope& rope, int64_t pair, int64_t length) {
    const char* key = length > rope.originalContext ? "long_factor" : "short_factor";
    const Json* list = setting(rope.stated, key);
    const bool isComplete = list != nullptr && list->is_array() && std::ssize(*list) == rope.size / 2;
    const double divisor = isComplete ? asNumber(&(*list)[static_cast<size_t>(pair)]).value_or(0) : 0;
    if (divisor <= 0) {
        refuse("its longrope scaling has no positive {} for each pair of a head", key);
    }
    return divisor;
}

double frequencyDivisor(const Rope& rope, int64_t pair, int64_t length) {
    const auto size = static_cast<double>(rope.size);
    if (rope.kind == "dynamic") {
        const double stretch = std::max(static_cast<double>(length) / static_cast<double>(rope.originalContext), 1.0);
        return std::pow(rope.factor * (stretch - 1) + 1, 2 * static_cast<double>(pair) / std::max(size - 2, 1.0));
    }
    if (rope.kind == "proportional") {
        const auto turning = static_cast<int64_t>(numberIn(rope.stated, rotatedShareKey, 1) * size / 2);
        return pair < turning ? rope.factor : HUGE_VAL;
    }
    return rope.kind == "yarn"       ? yarnDivisor(rope, pair)
           : rope.kind == "llama3"   ? llama3DivisorOf(rope, pair)
           : rope.kind == "longrope" ? longRopeDivisor(rope, pair, length)
                                     : rope.factor;
}

} // namespace

double Rope::plainFrequency(int64_t pair) const {
    return std::pow(base, -2 * static_cast<double>(pair) / static_cast<double>(size));
}

std::vector<float> Rope::frequencies(int64_t length) const {
    std::vector<float> all;
    all.reserve(static_cast<size_t>(size / 2));
    for (int64_t pair = 0; pair < size / 2; ++pair) {
        all.push_back(static_cast<float>(plainFrequency(pair) / frequencyDivisor(*this, pair, length)));
    }
    return all;
}

double Rope::attentionFactor() const {
    if (kind == "longrope") {
        const double growth = std::log(std::max(factor, 1.0)) / std::log(static_cast<double>(originalContext));
        return numberIn(stated, "attention_factor", std::sqrt(1 + growth));
    }
    if (kind != "yarn") {
        return 1;
    }
    const double own = mscaleIn(*this, "mscale");
    const double all = mscaleIn(*this, "mscale_all_dim");
    return numberIn(stated, "attention_factor",
                    own > 0 && all > 0 ? yarnAttentionFactor(factor, own) / yarnAttentionFactor(factor, all)
                                       : yarnAttentionFactor(factor));
}

double Rope::latentScoreFactor() const {
    return std::pow(yarnAttentionFactor(factor, mscaleIn(*this, "mscale_all_dim")), 2);
}

Rope ropeOf(const Architecture& architecture, int64_t layer) {
    Rope rope{.kind = {}, .stated = statedRope(architecture, layer)};
    rope.kind = ropeKindOf(architecture, rope.stated);
    requireUsual(rope.stated, "truncate", {true, false});
    rope.base = numberIn(rope.stated, "rope_theta", positiveNumber(architecture, "rope_base", layer));
    if (const Json share = architecture.setting(rotatedShareKey); !share.is_null()) {
        rope.stated.emplace(rotatedShareKey, Json(share));
    }
    const bool isPartial = architecture.holds("rotates_partly") && rope.kind != "proportional";
    if (!isPartial && rope.kind != "proportional") {
        requireUsual(rope.stated, rotatedShareKey, {1});
    }
    const int64_t whole =
        positiveSize(architecture, architecture.holds("rotated_size") ? "rotated_size" : "head_size", layer);
    const double share = isPartial ? numberIn(rope.stated, rotatedShareKey, 1) : 1;
    rope.size = static_cast<int64_t>(static_cast<double>(whole) * std::min(share, 2.0));
    constexpr int64_t largestHead = 8192;
    if (rope.size < 2 || rope.size % 2 != 0 || rope.size > std::min(whole, largestHead)) {
        refuse("its sizes are missing or do not fit together");
    }
    const int64_t context = positiveSize(architecture, "context");
    const Json outer = architecture.holds("rope_by_layer_type") ? Json() : architecture.setting(originalContextKey);
    rope.originalContext =
        rope.kind == "dynamic" ? context : asSize(&outer).value_or(sizeIn(rope.stated, originalContextKey, context));
    if (rope.kind == "yarn" || rope.kind == "longrope") {
        rope.factor =
            numberIn(rope.stated, "factor", static_cast<double>(context) / static_cast<double>(rope.originalContext));
    } else if (rope.kind != "default") {
        rope.factor = numberIn(rope.stated, "factor", rope.kind == "proportional" ? 1 : 0);
    }
    // These refuse what is missing.
    rope.frequencies(1);
    rope.frequencies(rope.originalContext + 1);
    rope.attentionFactor();
    return rope;
}

double yarnAttentionFactor(double factor, double weight) {
    return 1 + 0.1 * weight * std::log(std::max(factor, 1.0));
}

} // namespace ws
