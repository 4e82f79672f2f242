#include "model/translation/translation.h"

#include "formats/gguf/reader.h"
#include "formats/meta.h"
#include "model/config.h"
#include "model/translation/gguf_pooling.h"
#include "model/translation/source_config.h"
#include "model/translation/weight_rewriting.h"

namespace ws {
namespace {

Naming sourceNamingOf(const Model& model) {
    return model.container.format->hasGgmlNames() ? Naming::Gguf : Naming::Meta;
}

/// The type that loses nothing of the matrices. Norms and routers beside them are often float32 for speed alone.
DType matrixType(const Model& model, const FoundTensors& found) {
    std::optional<DType> common;
    for (const auto& [place, holders] : found.holders) {
        const PlaceHolder& holder = holders.begin()->second;
        const Part& part = holder.form->row->part;
        if (!place.isBias && (part.isMatrix() || part.slot == Slot::Tokens || part.slot == Slot::Logits)) {
            const DType dtype = model.weights[holder.position].values->dtype();
            common = common.value_or(dtype) == dtype && bytesOf(dtype) > 1 ? dtype : DType::F32;
        }
    }
    return common.value_or(DType::F32);
}

/// Checks that the model has exactly the tensors of such a config, in their shapes.
Json wholeConfigFor(const Model& model, const Architecture& architecture) {
    const FoundTensors found = findTensors(model, architecture, sourceNamingOf(model));
    requirePlaces(found, requiredPlaces(architecture), architecture, sourceNamingOf(model));
    const bool hasOwnHead =
        found.holders.contains(headPlace) && model.weights[found.positionOf(headPlace)].tiedTo.empty();
    Json config{{"architectures", Json::array({architecture.family().className})},
                {"model_type", architecture.family().modelType},
                {"tie_word_embeddings", !hasOwnHead},
                {"torch_dtype", elementType(matrixType(model, found)).name}};
    config.update(architecture.config());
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
        const Architecture architecture = isGguf ? describeGguf(job, model) : describeMeta(model, translation);
        translation.config = wholeConfigFor(model, architecture);
        model.modelType = architecture.family().modelType;
        if (isTrue(&architecture.family().fact("/gguf/pools"))) {
            translation.notes.emplace_back(
                "A GGUF has no pooler, which its embeddings do not use; load the folder with "
                "sentence-transformers, or with add_pooling_layer=False.");
        }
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
    const Architecture architecture = Architecture::withDefaults(familyOf(model.modelType)).withConfig(config);
    const FoundTensors found = findTensors(model, architecture, sourceNamingOf(model));
    rewriteWeights(model, {architecture, found, formsOf(architecture, Naming::Transformers, found.places()), true});
    Container& container = model.container;
    model.family = &familyOf(model.modelType);
    if (isTrue(&model.family->fact("/gguf/pools"))) {
        addSentenceModules(model, architecture.size("hidden"));
    }
    container.properties.clear();
    for (const char* name : {metaParamsFileName, "checklist.chk"}) {
        container.sideFiles.erase(name);
    }
    writeConfig(model, config);
}

} // namespace ws
