#include "model/translation/to_gguf.h"

#include "model/config.h"
#include "model/translation/gguf_general.h"
#include "model/translation/gguf_settings.h"
#include "model/translation/tensor_table.h"
#include "tensor/cast.h"
#include "tensor/layout.h"
#include "tensor/numbers.h"
#include "tokenizer/gguf_tokenizer.h"

namespace ws {
namespace {

/// safetensors' own `save_model` keeps a tie under the name that sorts first, which is the head's.
void takeLoneHeadAsEmbedding(Model& model, const Json& config) {
    const auto named = [&](const std::string& name) {
        return std::ranges::find_if(model.weights, [&](const Weight& weight) {
            return !weight.isDropped && withoutBase(weight.name) == withoutBase(name);
        });
    };
    const std::string embedding = transformersNameOf(asText(member(config, "model_type")), "token_embd.weight");
    const auto head = named("lm_head.weight");
    if (configTiesHead(model).value_or(false) && head != model.weights.end() &&
        named(embedding) == model.weights.end()) {
        head->name = embedding;
        head->role = Role::Embedding;
    }
}

/// llama.cpp takes the embedding where there is no head. A separate copy is written, since it might differ.
bool keepsHead(Model& model) {
    const auto head = std::ranges::find_if(
        model.weights, [](const Weight& weight) { return weight.name == "lm_head.weight" && !weight.isDropped; });
    if (head == model.weights.end()) {
        return !configTiesHead(model).value_or(false);
    }
    const auto owner = std::ranges::find(model.weights, head->tiedTo, &Weight::id);
    head->isDropped =
        owner != model.weights.end() && owner->role == Role::Embedding && owner->values->key() == head->values->key();
    return !head->isDropped;
}

using Pairing = std::vector<std::pair<size_t, DecoderTensor>>;

/// Each weight's position with its row of the table, which the model must fill exactly.
Pairing pairWithTable(Model& model, const Json& config) {
    std::map<std::string, DecoderTensor> expected;
    for (const DecoderTensor& tensor : decoderTensors(config, keepsHead(model))) {
        expected.emplace(withoutBase(tensor.transformers), tensor);
    }
    Pairing pairing;
    for (size_t index = 0; index < model.weights.size(); ++index) {
        Weight& weight = model.weights[index];
        if (weight.isDropped) {
            continue;
        }
        if (auto found = expected.extract(withoutBase(weight.name))) {
            pairing.emplace_back(index, std::move(found.mapped()));
        } else if (isLeftOver(weight)) {
            weight.isDropped = true;
        } else {
            refuse("llama.cpp has no place for '{}'", weight.name);
        }
    }
    if (!expected.empty()) {
        refuse("it has no {}", expected.begin()->second.transformers);
    }
    return pairing;
}

int64_t outputsOf(const Model& model, const Pairing& pairing, std::string_view ggmlName) {
    const auto& [index, tensor] =
        *std::ranges::find_if(pairing, [&](const auto& pair) { return pair.second.ggml == ggmlName; });
    const Weight& weight = model.weights[index];
    if (weight.values->shape().size() != 2 || weight.values->elements() == 0) {
        refuse("'{}' is not a matrix", weight.name);
    }
    return weight.values->shape()[tensor.isConv1d ? 1 : 0];
}

void translateWeight(Weight& weight, const DecoderTensor& tensor, const Decoder& decoder) {
    requireFit(weight, tensor, decoder, tensor.isConv1d);
    // llama.cpp adds and multiplies element by element only in float32.
    const bool needsFloat32 =
        tensor.dimensions.size() == 1 || tensor.part.slot == Slot::Positions || weight.values->dtype() == DType::F64;
    for (TensorPtr* values : {&weight.values, &weight.reference}) {
        if (tensor.isConv1d) {
            *values = transposed(*values);
        } else if (tensor.pairsRows) {
            *values = withRowsPaired(*values, decoder.headSize);
        }
        if (needsFloat32 && (*values)->dtype() != DType::F64) {
            *values = castTensor(*values, DType::F32);
        }
    }
    if (needsFloat32) {
        weight.values = castTensor(weight.values, DType::F32);
    }
    weight.name = tensor.ggml;
    weight.conv1d = false;
    weight.tiedTo.clear();
}

Weight ropeDivisors(const GgufSettings& settings) {
    const int64_t pairs = settings.decoder.headSize / 2;
    std::vector<float> divisors;
    divisors.reserve(static_cast<size_t>(pairs));
    for (int64_t pair = 0; pair < pairs; ++pair) {
        divisors.push_back(static_cast<float>(llama3Divisor(settings.scaling, settings.decoder.ropeBase, pair, pairs)));
    }
    const TensorPtr values = tensorOfNumbers(DType::F32, divisors);
    return {"rope_freqs.weight", "rope_freqs.weight", Role::Buffer, values, values};
}

/// Each config may give one id or a list.
Json withAllEndTokens(Json config, const Json& generation) {
    Json ends = Json::array();
    for (const Json& stated : {config.value("eos_token_id", Json()), generation.value("eos_token_id", Json())}) {
        for (const Json& id : stated) {
            if (std::find(ends.begin(), ends.end(), id) == ends.end()) {
                ends.push_back(id);
            }
        }
    }
    config["eos_token_id"] = std::move(ends);
    return config;
}

GgufSettings translateWeights(Model& model, const Model& opened, const Json& config) {
    GgufSettings settings = readGgufSettings(config);
    Decoder& decoder = settings.decoder;
    requireSoundSizes(model, decoder);
    takeLoneHeadAsEmbedding(model, config);
    const Pairing pairing = pairWithTable(model, config);
    decoder.vocabulary = outputsOf(model, pairing, "token_embd.weight");
    decoder.mlp = outputsOf(model, pairing, "blk.0.ffn_up.weight");
    for (const auto& [index, tensor] : pairing) {
        Weight& weight = model.weights[index];
        const bool wasEdited = index >= opened.weights.size() || isEdited(weight, opened.weights[index]) ||
                               weight.values->dtype() == DType::F64;
        translateWeight(weight, tensor, decoder);
        weight.translatedKey = wasEdited ? Key() : weight.values->key();
    }
    if (asText(member(settings.scaling, "rope_type")) == "llama3") {
        model.weights.push_back(ropeDivisors(settings));
    }
    return settings;
}

} // namespace

std::vector<std::string> translateToGguf(Job& job, Model& model, const Model& opened, std::vector<std::string>& notes) {
    Container& container = model.container;
    const Json config = readConfig(model);
    GgufSettings settings;
    try {
        settings = translateWeights(model, opened, config);
    } catch (const Refusal& reason) {
        failAt(container.path, "it cannot be made a GGUF, since {}; export a folder, or try llama.cpp's own converter.",
               reason.what());
    }
    const Json generation = readConfig(model, generationConfigFileName);
    const auto tokenizer =
        ggufTokenizerOf(job, container, withAllEndTokens(config, generation), settings.decoder.vocabulary);
    std::ranges::copy(tokenizer->notes, std::back_inserter(notes));
    std::vector<std::string> differences = tokenizer->differences;
    if (settings.window > 0) {
        differences.push_back(fmt::format("llama.cpp has no sliding window for {}, so the GGUF's context length is the "
                                          "window's {} tokens; beyond that the model would compute something else.",
                                          settings.decoder.type, formatCount(settings.window)));
    }
    if (!generation.value("suppress_tokens", Json()).empty()) {
        differences.emplace_back("A GGUF cannot suppress tokens as generation_config.json does, so llama.cpp may "
                                 "choose them; rule them out with its --logit-bias.");
    }
    container.properties = ggufKeysFor(settings);
    setGeneralKeys(container, generation, tokenizer->stripsAsPhi3);
    container.properties.insert(container.properties.end(), tokenizer->keys.begin(), tokenizer->keys.end());
    container.format = &ggufFormat;
    container.sideFiles.clear();
    return differences;
}

} // namespace ws
