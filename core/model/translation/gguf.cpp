#include "formats/gguf/reader.h"
#include "model/translation/decoder.h"

#include <cmath>

namespace ws {
namespace {

/// The keys of one architecture. It remembers which were read, since any other may change what the model computes.
class Keys {
public:
    Keys(const Container& container, const std::string& architecture) : prefix_(architecture + ".") {
        for (const Property& property : container.properties) {
            if (property.key.starts_with(prefix_)) {
                unread_.emplace(property.key.substr(prefix_.size()), &property.value);
            }
        }
    }

    const Json* take(const char* key) {
        const auto taken = unread_.extract(key);
        return taken.empty() ? nullptr : taken.mapped();
    }

    double number(const char* key, double fallback = 0) {
        const Json* value = take(key);
        if (value != nullptr && !value->is_number()) {
            refuse("its {}{} is not one number", prefix_, key);
        }
        return asNumber(value).value_or(fallback);
    }

    int64_t size(const char* key, int64_t fallback = 0) {
        const double value = number(key, static_cast<double>(fallback));
        return value >= 0 && value <= INT32_MAX ? static_cast<int64_t>(value) : 0;
    }

    void requireAllRead() const {
        if (!unread_.empty()) {
            refuse("it sets {}{}, which is not known to carry over", prefix_, unread_.begin()->first);
        }
    }

private:
    std::string prefix_;
    std::map<std::string, const Json*> unread_;
};

/// Llama 3.1 stores a divisor for each frequency. They are accepted only if its usual settings give them back.
Json scalingFromDivisors(Job& job, const Tensor& stored, const Decoder& decoder) {
    constexpr int64_t longestTable = 4096;
    if (stored.elements() * 2 != decoder.headSize || stored.elements() > longestTable || stored.elements() == 0 ||
        !stored.whyUnreadable().empty()) {
        refuse("its rope_freqs do not fit its heads");
    }
    std::vector<double> divisors(static_cast<size_t>(stored.elements()));
    readDoubles(stored.prepare(job), stored.dtype(), {0, stored.elements()}, divisors.data());
    Json scaling = llama3RopeScaling(divisors.back());
    for (int64_t pair = 0; pair < stored.elements(); ++pair) {
        const double expected = llama3Divisor(scaling, decoder.ropeBase, pair, stored.elements());
        if (!(std::abs(divisors[static_cast<size_t>(pair)] / expected - 1) < 1e-4)) {
            refuse("its rope_freqs are not those of Llama 3's scaling");
        }
    }
    return scaling;
}

void readRope(Job& job, const Model& model, Keys& keys, Decoder& decoder) {
    decoder.ropeBase = keys.number("rope.freq_base", decoder.ropeBase);
    if (keys.size("rope.dimension_count", decoder.headSize) != decoder.headSize) {
        refuse("it rotates only a part of each head");
    }
    const std::string kind = asText(keys.take("rope.scaling.type"));
    const double factor = keys.number("rope.scaling.factor", keys.number("rope.scale_linear"));
    const int64_t original = keys.size("rope.scaling.original_context_length", decoder.context);
    keys.take("rope.scaling.finetuned");
    const bool isScaled = kind != "none" && factor > 0 && factor != 1;
    const Weight* divisors = model.find("rope_freqs.weight");
    if (!isOneOf(kind, {"", "none", "linear", "yarn"}) || (isScaled && divisors != nullptr)) {
        refuse("its RoPE scaling '{}' is not known to carry over", kind);
    }
    if (divisors != nullptr) {
        decoder.settings["rope_scaling"] = scalingFromDivisors(job, *divisors->values, decoder);
    } else if (isScaled && kind == "yarn") {
        decoder.settings["rope_scaling"] = {
            {"rope_type", "yarn"}, {"factor", factor}, {"original_max_position_embeddings", original}};
        // llama.cpp's factor multiplies the usual one, which transformers' replaces.
        if (const double attention = keys.number("rope.scaling.attn_factor"); attention > 0) {
            decoder.settings["rope_scaling"]["attention_factor"] = attention * yarnAttentionFactor(factor);
        }
    } else if (isScaled) {
        decoder.settings["rope_scaling"] = {{"rope_type", "linear"}, {"factor", factor}};
    }
}

/// A GGUF has no keys for its biases. It has the tensors or it does not.
void readBiasSettings(const Model& model, const Family& family, Decoder& decoder) {
    const Architecture architecture = Architecture::withDefaults(family);
    for (const TensorRow& row : family.rows) {
        if (const std::string key = architecture.keyOf(row.bias); !key.empty() && !decoder.settings.contains(key)) {
            decoder.settings[key] = model.find(family.moduleName(row, 0, Naming::Gguf) + ".bias") != nullptr;
        }
    }
}

void readTokenIds(const Model& model, Decoder& decoder) {
    const Weight* embedding = model.find("token_embd.weight");
    const int64_t tokens = embedding != nullptr ? asMatrix(embedding->values->shape()).rows : 0;
    for (const char* key : {"bos_token_id", "eos_token_id"}) {
        const auto id = asSize(ggufValue(model.container, fmt::format("tokenizer.ggml.{}", key)));
        decoder.settings[key] = id && *id < tokens ? Json(*id) : Json();
    }
}

} // namespace

Decoder describeGguf(Job& job, const Model& model, Translation& /*translation*/) {
    const std::string& type = model.modelType;
    const Family& family = familyOfGguf(type);
    if (!isTrue(&family.fact("/gguf/translated"))) {
        refuse("its architecture is '{}', and only {} are translated", type, familiesWith("/gguf/translated"));
    }
    Keys keys(model.container, type);
    Decoder decoder{family.modelType, keys.size("embedding_length"), keys.size("block_count"),
                    keys.size("attention.head_count")};
    decoder.keyValueHeads = keys.size("attention.head_count_kv", decoder.heads);
    decoder.headSize = keys.size("attention.key_length", decoder.hidden / std::max<int64_t>(decoder.heads, 1));
    decoder.context = keys.size("context_length");
    decoder.normEpsilon = keys.number(normEpsilonKeyOf(family));
    if (keys.size("expert_count") > 0) {
        refuse("it is a mixture of experts");
    }
    // The tensors' shapes are checked in place of these.
    for (const char* key :
         {"feed_forward_length", "vocab_size", "attention.value_length", "expert_used_count", "tensor_data_layout"}) {
        keys.take(key);
    }
    if (decoder.isRotary()) {
        readRope(job, model, keys, decoder);
    }
    keys.requireAllRead();
    readBiasSettings(model, family, decoder);
    readTokenIds(model, decoder);
    return decoder;
}

} // namespace ws
