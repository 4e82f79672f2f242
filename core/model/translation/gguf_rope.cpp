#include "model/translation/gguf_rope.h"

#include "architecture/config_values.h"
#include "architecture/rope.h"

#include <cmath>

namespace ws {
namespace {

constexpr const char* divisorTable = "rope_freqs.weight";
constexpr const char* longTable = "rope_factors_long.weight";
constexpr const char* shortTable = "rope_factors_short.weight";
constexpr const char* originalLength = "original_max_position_embeddings";
constexpr const char* growthKey = "llama_4_scaling_beta";
/// The divisor of a pair that does not turn.
constexpr float standingDivisor = 1e30F;

bool isRotary(const Family& family) {
    return family.fact("/settings").contains("rope_base");
}

bool readsTable(const Family& family, std::string_view name) {
    const Json& tables = family.fact("/gguf/rope_tables");
    return std::find(tables.begin(), tables.end(), name == divisorTable ? "divisors" : "long_and_short") !=
           tables.end();
}

bool isNear(double first, double second, double tolerance = 1e-6) {
    return std::abs(first - second) <= tolerance * std::abs(second);
}

/// 0 if there is none.
int64_t firstLayerOfType(const Architecture& architecture, const char* type) {
    for (int64_t layer = 0; layer < architecture.size("layers"); ++layer) {
        if (architecture.value("layer_type", layer) == type) {
            return layer;
        }
    }
    return 0;
}

/// The weight with which `yarnAttentionFactor` gives `result`.
double yarnWeightFor(double factor, double result) {
    return factor > 1 && !isNear(result, 1) ? (result - 1) / (0.1 * std::log(factor)) : 0;
}

/// What llama.cpp multiplies rotated features by, before the GGUF's attn_factor.
double ownAttentionFactor(bool isYarn, bool isLatent, double factor, double weight) {
    if (!isYarn || (isLatent && weight != 0)) {
        return 1;
    }
    return yarnAttentionFactor(factor) / yarnAttentionFactor(factor, weight);
}

std::vector<float> divisorsOf(const Rope& rope, int64_t length) {
    std::vector<float> divisors = rope.frequencies(length);
    for (size_t pair = 0; pair < divisors.size(); ++pair) {
        const double plain = rope.plainFrequency(static_cast<int64_t>(pair));
        const double divisor = std::min(plain / static_cast<double>(divisors[pair]), double{standingDivisor});
        divisors[pair] = static_cast<float>(isNear(divisor, std::round(divisor), 2e-7) ? std::round(divisor) : divisor);
    }
    return divisors;
}

/// Whether llama.cpp's own scaling, which has one ramp for YaRN, gives these frequencies.
bool hasOwnKeys(const Rope& rope, const Family& family) {
    const bool hasUsualRamp =
        isTrue(&family.fact("/gguf/yarn_betas")) ||
        (numberIn(rope.stated, "beta_fast", 32) == 32 && numberIn(rope.stated, "beta_slow", 1) == 1);
    return isOneOf(rope.kind, {"default", "linear"}) ||
           (rope.kind == "yarn" && hasUsualRamp && rope.stated.value("truncate", Json()) != false);
}

/// Returns what llama.cpp will multiply rotated features by.
double addScalingKeys(const Architecture& architecture, const Rope& rope, std::map<std::string, Json>& keys) {
    const Family& family = architecture.family();
    const bool isYarn = rope.kind == "yarn";
    keys["rope.scaling.type"] = rope.kind;
    keys["rope.scaling.factor"] = rope.factor;
    if (isYarn && isTrue(&family.fact("/gguf/yarn_betas"))) {
        keys["rope.scaling.yarn_beta_fast"] = numberIn(rope.stated, "beta_fast", 32);
        keys["rope.scaling.yarn_beta_slow"] = numberIn(rope.stated, "beta_slow", 1);
    }
    const std::optional<double> unit = asNumber(&family.fact("/gguf/yarn_weight_unit"));
    const bool isLatent = architecture.holds("kv_latent");
    double weight = unit ? asNumber(setting(rope.stated, "mscale_all_dim")).value_or(0) : 0;
    if (isLatent) {
        // llama.cpp multiplies the scores by the square of the rotated features' factor too.
        const double rotated = rope.attentionFactor() * (isYarn ? 1 : yarnAttentionFactor(rope.factor));
        weight = yarnWeightFor(rope.factor, std::sqrt(rope.latentScoreFactor()) / rotated);
    }
    if (unit && weight != 0) {
        keys["rope.scaling.yarn_log_multiplier"] = weight * *unit;
    }
    return ownAttentionFactor(isYarn, isLatent, rope.factor, weight);
}

class RopeReader {
public:
    RopeReader(const Architecture& architecture, const GgufSettings& settings)
        : architecture_(architecture), family_(architecture.family()), settings_(settings),
          base_(number("rope.freq_base", 10'000)), context_(positiveSize(architecture, "context")),
          original_(size("rope.scaling.original_context_length", context_)),
          whole_(positiveSize(architecture, architecture.holds("rotated_size") ? "rotated_size" : "head_size",
                              firstLayerOfType(architecture, "full_attention"))),
          size_(size("rope.dimension_count", whole_)), attention_(number("rope.scaling.attn_factor", 1)) {}

    Architecture read() const {
        Json rope = scaling();
        if (architecture_.holds("rope_grows_queries")) {
            rope[growthKey] = number("attention.temperature_scale", 0);
            rope[originalLength] = original_;
        }
        Json config = architecture_.config();
        if (architecture_.holds("rotates_partly")) {
            // transformers rounds the product down.
            const double share = static_cast<double>(size_) / static_cast<double>(whole_);
            const bool isExact = static_cast<int64_t>(share * static_cast<double>(whole_)) == size_;
            config["partial_rotary_factor"] = isExact ? share : std::nextafter(share, 1.0);
        } else if (size_ != whole_) {
            refuse("it rotates only a part of each head");
        }
        if (family_.fact("/defaults").contains(originalLength)) {
            config[originalLength] = original_;
        }
        addToConfig(std::move(rope), config);
        return architecture_.withConfig(std::move(config));
    }

private:
    double number(const std::string& key, double fallback) const {
        const auto found = settings_.keys.find(key);
        if (found != settings_.keys.end() && !std::isfinite(asNumber(&found->second).value_or(NAN))) {
            refuse("its {}.{} is not one number", llamaNameOf(family_), key);
        }
        return found != settings_.keys.end() ? found->second.get<double>() : fallback;
    }

    int64_t size(const std::string& key, int64_t fallback) const {
        const double value = number(key, 0);
        return value >= 1 && value <= INT32_MAX ? static_cast<int64_t>(value) : fallback;
    }

    const std::vector<float>& table(const char* name) const {
        const auto found = settings_.ropeTables.find(name);
        if (found == settings_.ropeTables.end() || !readsTable(family_, name) ||
            std::ssize(found->second) * 2 != size_ ||
            !std::ranges::all_of(found->second, [](float each) { return each > 0 && std::isfinite(each); })) {
            refuse("its {} does not fit its heads", name);
        }
        return found->second;
    }

    /// The older keys are written where transformers still reads them, since other programs know only those.
    void addToConfig(Json rope, Json& config) const {
        const bool isByType = architecture_.holds("rope_by_layer_type");
        if (!isByType && family_.fact("/default_rope").is_null()) {
            config["rope_theta"] = base_;
            if (rope["rope_type"] != "default") {
                config["rope_scaling"] = std::move(rope);
            }
            return;
        }
        rope["rope_theta"] = base_;
        const bool hasOwnBase = isTrue(&family_.fact("/gguf/sliding_rope_base"));
        if (hasOwnBase && attention_ != 1) {
            refuse("llama.cpp's {} would apply its RoPE's attention_factor to the sliding layers too",
                   llamaNameOf(family_));
        }
        const Json sliding{{"rope_type", "default"},
                           {"rope_theta", hasOwnBase ? number("rope.freq_base_swa", 10'000) : base_}};
        config["rope_parameters"] = isByType ? Json{{"full_attention", rope}, {"sliding_attention", sliding}} : rope;
    }

    Json scaling() const {
        const auto stated = settings_.keys.find("rope.scaling.type");
        const std::string kind = stated != settings_.keys.end() ? asText(&stated->second) : "linear";
        const double factor = number("rope.scaling.factor", number("rope.scale_linear", 0));
        const bool isScaled = kind != "none" && factor > 0 && factor != 1;
        const bool hasTables = !settings_.ropeTables.empty();
        if (!isOneOf(kind, {"none", "linear", "yarn", "longrope"}) || (isScaled && hasTables)) {
            refuse("its RoPE scaling '{}' is not known to carry over", kind);
        }
        if (settings_.ropeTables.contains(divisorTable)) {
            return fromDivisors(table(divisorTable));
        }
        if (hasTables) {
            return fromTables(table(shortTable), table(longTable));
        }
        if (kind == "yarn" || isScaled) {
            return fromKeys(kind == "yarn", isScaled ? factor : 1);
        }
        if (attention_ != 1) {
            refuse("its RoPE has an attention_factor and no scaling that takes one");
        }
        return {{"rope_type", "default"}};
    }

    Json fromKeys(bool isYarn, double factor) const {
        Json rope{{"rope_type", isYarn ? "yarn" : "linear"}, {"factor", factor}};
        const bool isLatent = architecture_.holds("kv_latent");
        const double weight = number("rope.scaling.yarn_log_multiplier", 0) /
                              asNumber(&family_.fact("/gguf/yarn_weight_unit")).value_or(1);
        const double rotated = ownAttentionFactor(isYarn, isLatent, factor, weight) * attention_;
        const double scores =
            rotated * yarnAttentionFactor(factor, weight) * (isYarn ? 1 : yarnAttentionFactor(factor));
        const double stated =
            isLatent && !isNear(scores, yarnAttentionFactor(factor, weight)) ? yarnWeightFor(factor, scores) : weight;
        if (stated != 0) {
            rope["mscale"] = isLatent ? stated : 1.0;
            rope["mscale_all_dim"] = stated;
        }
        if (!isYarn && attention_ != 1) {
            refuse("its RoPE has an attention_factor and no scaling that takes one");
        }
        if (!isYarn) {
            return rope;
        }
        rope[originalLength] = original_;
        if (attention_ != 1 || stated != weight) {
            rope["attention_factor"] = rotated;
        }
        if (isTrue(&family_.fact("/gguf/yarn_betas"))) {
            rope["beta_fast"] = number("rope.scaling.yarn_beta_fast", 32);
            rope["beta_slow"] = number("rope.scaling.yarn_beta_slow", 1);
        }
        return rope;
    }

    Json fromTables(const std::vector<float>& shortFactors, const std::vector<float>& longFactors) const {
        return {{"rope_type", "longrope"},
                {"factor", std::max(static_cast<double>(context_) / static_cast<double>(original_), 1.0)},
                {originalLength, original_},
                {"attention_factor", attention_},
                {"short_factor", shortFactors},
                {"long_factor", longFactors}};
    }

    /// The scaling that published models make such a table from, if one does. Any table can be stated as longrope.
    Json fromDivisors(const std::vector<float>& divisors) const {
        const auto turning =
            static_cast<double>(std::ranges::count_if(divisors, [](float each) { return each < standingDivisor / 2; }));
        Json withoutRamp = llama3RopeScaling(divisors.back());
        withoutRamp["high_freq_factor"] = 1.0;
        const Json proportional{{"rope_type", "proportional"},
                                {"factor", divisors.front()},
                                {"partial_rotary_factor", turning / static_cast<double>(divisors.size())}};
        for (const Json& stated : {llama3RopeScaling(divisors.back()), withoutRamp, proportional}) {
            const Rope rope{asText(&stated["rope_type"]),           base_, size_, stated["factor"].get<double>(),
                            stated.value(originalLength, context_), stated};
            const bool isPossible = attention_ == 1 && !architecture_.holds("rope_grows_queries") &&
                                    (rope.kind == "proportional") == architecture_.holds("rope_by_layer_type");
            const auto agree = [](float ours, float theirs) { return isNear(ours, theirs, 1e-4); };
            if (isPossible && std::ranges::equal(divisorsOf(rope, 1), divisors, agree)) {
                return stated;
            }
        }
        return fromTables(divisors, divisors);
    }

    const Architecture& architecture_;
    const Family& family_;
    const GgufSettings& settings_;
    double base_;
    int64_t context_;
    int64_t original_;
    int64_t whole_; ///< The features of a head that could be rotated
    int64_t size_;
    double attention_;
};

} // namespace

void addGgufRope(const Architecture& architecture, GgufSettings& settings) {
    const Family& family = architecture.family();
    if (!isRotary(family)) {
        return;
    }
    const Rope rope = ropeOf(architecture, firstLayerOfType(architecture, "full_attention"));
    std::map<std::string, Json>& keys = settings.keys;
    keys["rope.freq_base"] = rope.base;
    keys["rope.dimension_count"] = rope.size;
    if (isTrue(&family.fact("/gguf/sliding_rope_base"))) {
        keys["rope.freq_base_swa"] = ropeOf(architecture, firstLayerOfType(architecture, "sliding_attention")).base;
    }
    if (isTrue(&family.fact("/gguf/rope_sections"))) {
        // The three axes take the pairs in turn. llama.cpp does not rotate a pair whose axis has had its share, so the
        // shares are made equal. That is exact for text, which has one position on all axes.
        const int64_t pairs = rope.size / 2;
        keys["rope.dimension_sections"] = {(pairs + 2) / 3, (pairs + 1) / 3, pairs / 3, 0};
    }
    double attention = 1;
    if (rope.kind == "longrope" && readsTable(family, longTable)) {
        keys["rope.scaling.type"] = rope.kind;
        settings.ropeTables = {{shortTable, divisorsOf(rope, 1)},
                               {longTable, divisorsOf(rope, rope.originalContext + 1)}};
    } else if (readsTable(family, divisorTable) && !rope.dependsOnLength() &&
               (!hasOwnKeys(rope, family) || architecture.holds("rope_by_layer_type"))) {
        settings.ropeTables = {{divisorTable, divisorsOf(rope, 1)}};
    } else if (isOneOf(rope.kind, {"linear", "yarn"})) {
        attention = addScalingKeys(architecture, rope, keys);
    } else if (rope.kind != "default") {
        refuse("llama.cpp has no \"{}\" RoPE scaling for {}", rope.kind, llamaNameOf(family));
    }
    if (!isNear(rope.attentionFactor(), attention)) {
        keys["rope.scaling.attn_factor"] = rope.attentionFactor() / attention;
    }
    const bool grows = architecture.holds("rope_grows_queries");
    if (grows || isOneOf(rope.kind, {"yarn", "longrope"})) {
        keys["rope.scaling.original_context_length"] = rope.originalContext;
    }
    if (grows) {
        keys["attention.temperature_scale"] = asNumber(setting(rope.stated, growthKey)).value_or(0);
    }
}

Architecture withGgufRope(const Architecture& architecture, const GgufSettings& settings) {
    if (!isRotary(architecture.family())) {
        if (!settings.ropeTables.empty()) {
            refuse("transformers' {} has no place for '{}'", architecture.family().className,
                   settings.ropeTables.begin()->first);
        }
        return architecture;
    }
    Architecture rotated = RopeReader(architecture, settings).read();
    ropeOf(rotated, firstLayerOfType(rotated, "full_attention")); // It refuses what is unusable.
    return rotated;
}

bool isRopeKey(const Family& family, const std::string& key) {
    const Architecture architecture = Architecture::withDefaults(family);
    // llama.cpp's converter writes the keys of YaRN for every architecture, and most do not read them.
    return isRotary(family) &&
           (isOneOf(key, {"rope.freq_base", "rope.dimension_count", "rope.scale_linear", "rope.scaling.type",
                          "rope.scaling.factor", "rope.scaling.attn_factor", "rope.scaling.original_context_length",
                          "rope.scaling.finetuned", "rope.scaling.yarn_beta_fast", "rope.scaling.yarn_beta_slow",
                          "rope.scaling.yarn_attn_factor", "rope.scaling.yarn_ext_factor"}) ||
            (key == "rope.freq_base_swa" && architecture.holds("rope_by_layer_type")) ||
            (key == "attention.temperature_scale" && architecture.holds("rope_grows_queries")) ||
            (key == "rope.dimension_sections" && isTrue(&family.fact("/gguf/rope_sections"))) ||
            (key == "rope.scaling.yarn_log_multiplier" && !family.fact("/gguf/yarn_weight_unit").is_null()));
}

Json llama3RopeScaling(double factor) {
    return {{"rope_type", "llama3"},
            {"factor", factor},
            {"low_freq_factor", 1.0},
            {"high_freq_factor", 4.0},
            {originalLength, 8192}};
}

} // namespace ws
