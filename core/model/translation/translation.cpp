#include "model/translation/translation.h"

#include "formats/gguf/reader.h"
#include "formats/meta.h"
#include "model/config.h"
#include "model/translation/tensor_table.h"
#include "tensor/layout.h"

namespace ws {
namespace {

/// By their names in the source.
std::map<std::string, DecoderTensor> expectedTensors(const Model& model, const Json& config) {
    std::map<std::string, DecoderTensor> expected;
    for (const DecoderTensor& tensor : decoderTensors(config, model.find("output.weight") != nullptr)) {
        expected.emplace(model.container.format->hasGgmlNames() ? tensor.ggml : tensor.meta, tensor);
    }
    return expected;
}

int64_t rowsOf(const Model& model, std::string_view ggmlName, std::string_view metaName) {
    const std::string_view name = model.container.format->hasGgmlNames() ? ggmlName : metaName;
    const Weight* weight = model.find(name);
    if (weight == nullptr || weight->values->shape().empty()) {
        refuse("it has no {}", name);
    }
    return weight->values->shape().front();
}

void requireExactTensors(const Model& model, const Json& config, const Decoder& decoder) {
    std::map<std::string, DecoderTensor> expected = expectedTensors(model, config);
    for (const Weight& weight : model.weights) {
        const auto found = expected.find(weight.name);
        if (found == expected.end() && !isRotaryTable(weight)) {
            refuse("transformers' {} has no place for '{}'", modelClass(config), weight.name);
        }
        if (found == expected.end()) {
            continue;
        }
        const Shape shape = found->second.shapeIn(decoder);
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

/// Checks that the model has exactly the tensors of such a decoder, in their shapes.
Json configFor(const Model& model, Decoder decoder) {
    requireSoundSizes(model, decoder);
    decoder.vocabulary = rowsOf(model, "token_embd.weight", "tok_embeddings.weight");
    decoder.mlp = rowsOf(model, "blk.0.ffn_up.weight", "layers.0.feed_forward.w3.weight");
    const Weight* head = model.find("output.weight");
    const Family& family = familyOf(decoder.type);
    Json config{{"architectures", Json::array({family.className})},
                {"model_type", decoder.type},
                {"tie_word_embeddings", head == nullptr || !head->tiedTo.empty()},
                {"torch_dtype", elementType(matrixType(model)).name}};
    std::vector<std::pair<std::string, Json>> stated = decoder.axes();
    stated.emplace_back("norm_epsilon", decoder.normEpsilon);
    stated.emplace_back("rope_base", decoder.ropeBase);
    stated.emplace_back("activation", Architecture::withDefaults(family).value("activation"));
    config.update(Architecture::withSizes(family, stated).config());
    config.update(decoder.settings);
    requireExactTensors(model, config, decoder);
    return config;
}

} // namespace

void prepareTranslation(Job& job, Model& model) {
    const bool isGguf = model.container.format->hasGgmlNames();
    if (!isGguf && !model.container.format->hasMetaNames()) {
        // Such names without their settings: a lone rank, or an earlier export. A class of its own may have them too.
        const bool isMetas = model.find("layers.0.attention.wq.weight") != nullptr;
        if ((isMetas || model.find("blk.0.attn_norm.weight") != nullptr) &&
            (!model.hasConfig() || model.family != nullptr)) {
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
    } catch (const Refusal& reason) {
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
    const std::map<std::string, DecoderTensor> expected = expectedTensors(model, config);
    for (Weight& weight : model.weights) {
        weight.isDropped = isRotaryTable(weight);
        if (weight.isDropped) {
            continue;
        }
        const DecoderTensor& tensor = expected.at(weight.name);
        weight.name = tensor.transformers;
        weight.conv1d = tensor.isConv1d;
        if (weight.conv1d) {
            weight.values = transposed(weight.values);
        } else if (tensor.pairsRows) {
            weight.values = withHalvesApart(weight.values, config["head_dim"].get<int64_t>());
        }
        weight.reference = weight.values;
        weight.translatedKey = weight.values->key();
    }
    Container& container = model.container;
    model.family = &familyOf(model.modelType);
    container.properties.clear();
    for (const char* name : {metaParamsFileName, "checklist.chk"}) {
        container.sideFiles.erase(name);
    }
    writeConfig(model, config);
}

} // namespace ws
