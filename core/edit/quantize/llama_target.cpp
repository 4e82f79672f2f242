#include "edit/quantize/llama_target.h"

#include "architecture/refusal.h"
#include "compute/ggml_types.h"
#include "edit/quantize/llama_mixes.h"
#include "edit/quantize/unpacked.h"
#include "formats/folder_names.h"
#include "formats/gguf/reader.h"
#include "formats/gguf/writer.h"
#include "model/translation/mmproj.h"
#include "model/translation/to_gguf.h"

namespace ws {
namespace {

void unpackAll(Draft& draft) {
    for (Weight& weight : draft.model.weights) {
        if (!weight.isDropped && !weight.isNested()) {
            draft.unpack(weight);
        }
    }
    widenFloat8(draft);
}

/// The type of the tower's largest matrix. A tower is small and sensitive, so quantizing leaves it 16 bits.
DType towerMatrixType(const Model& model, const QuantizeStep* quantization) {
    const Weight& largest = *std::ranges::max_element(model.weights, {}, [](const Weight& weight) {
        const bool isTowerMatrix = weight.part.component == Component::Vision && weight.part.isMatrix();
        return isTowerMatrix && !weight.isDropped ? weight.values->elements() : 0;
    });
    const DType own = largest.values->dtype();
    if (quantization == nullptr) {
        return own == DType::F16 || own == DType::BF16 ? own : DType::F32;
    }
    const std::string type = lowerCase(quantization->type);
    return type == "bf16" || (type != "f16" && own == DType::BF16) ? DType::BF16 : DType::F16;
}

void translateFromTransformers(Draft& draft, const Model& source, std::vector<std::string>& losses) {
    Model& model = draft.model;
    unpackAll(draft);
    std::ranges::move(translateToGguf(draft.job, model, source, draft.notes), std::back_inserter(losses));
    std::vector<std::string> dropped;
    std::vector<std::string> towers;
    for (const Weight& weight : model.weights) {
        if (weight.isDropped && weight.tiedTo.empty() && weight.role != Role::Buffer && weight.role != Role::Part) {
            (weight.part.component == Component::Main ? dropped : towers).push_back(weight.name);
        }
    }
    if (!towers.empty()) {
        losses.push_back(fmt::format("The GGUF holds the language model alone, without {}.", listSome(towers)));
    }
    if (!dropped.empty()) {
        losses.push_back(fmt::format("llama.cpp has no use for {}, which are left out.", listSome(dropped)));
    }
    std::vector<std::string> others = model.container.plainValues;
    for (const auto& [key, value] : std::exchange(model.container.metadata, {})) {
        if (key != "format" && !key.starts_with("weightscope.")) {
            others.push_back(key);
        }
    }
    if (!others.empty()) {
        losses.push_back(fmt::format("The source's own values under {} are left out.", listSome(others)));
    }
}

/// Nothing is known of an arbitrary architecture, so its keys cannot be made to follow its tensors.
void warnOfChangedStructure(Draft& draft, const Model& source) {
    std::vector<std::string> changed;
    for (size_t index = 0; index < source.weights.size(); ++index) {
        const Weight& weight = draft.model.weights[index];
        const Weight& opened = source.weights[index];
        if (opened.name == "token_embd.weight" &&
            asMatrix(weight.values->shape()).rows != asMatrix(opened.values->shape()).rows) {
            failAt(source.container.path, "its tokenizer would no longer fit the embedding; pad the vocabulary of the "
                                          "transformers folder, and export that as a GGUF.");
        }
        if (weight.isDropped || weight.name != opened.name || weight.values->shape() != opened.values->shape()) {
            changed.push_back(opened.name);
        }
    }
    if (!changed.empty()) {
        draft.warnings.push_back(
            fmt::format("The GGUF's keys and tokenizer are not changed to fit tensors that are reshaped, renamed or "
                        "dropped, so llama.cpp may not load it: {}.",
                        listSome(changed)));
    }
}

/// The float type that most weights of the matrices have. Null if most are in blocks.
const LlamaMix* commonFloatType(const Model& model) {
    std::map<std::string, int64_t> elements;
    for (const Weight& weight : model.weights) {
        if (isLlamaMatrix(weight)) {
            const std::string_view type = elementType(weight.values->dtype()).safetensors;
            elements[weight.isQuantized() ? "" : lowerCase(type)] += weight.values->elements();
        }
    }
    const auto most = std::ranges::max_element(elements, {}, [](const auto& entry) { return entry.second; });
    return most != elements.end() ? findLlamaMix(most->first) : nullptr;
}

void editKey(Draft& draft, const MetadataStep& step) {
    GgufKeys keys(draft.model.container.properties);
    if (!step.file.empty()) {
        draft.warnings.push_back(fmt::format("A GGUF has no {}, so the edit of '{}' counts only if llama.cpp has a key "
                                             "that is made from it; leave out the file to edit the GGUF's own keys.",
                                             step.file, step.key));
    } else if (step.key.starts_with("split.") ||
               isOneOf(step.key, {"general.file_type", "general.quantization_version"})) {
        fail<UsageError>("'{}' says how the file is to be read, so the export sets it; choose another key.", step.key);
    } else if (!step.removes) {
        keys.setTyped(step.key, step.value);
    } else if (!keys.remove(step.key)) {
        draft.warnings.push_back(fmt::format("The metadata has no '{}' to remove.", step.key));
    }
    constexpr uint64_t leastAlignment = 32;
    if (const auto alignment = static_cast<uint64_t>(parseSize(step.value).value_or(0));
        step.file.empty() && !step.removes && step.key == "general.alignment" &&
        (!std::has_single_bit(alignment) || alignment < leastAlignment)) {
        fail<UsageError>("llama.cpp needs a power of two from 32 as general.alignment; use 32, for example.");
    }
}

} // namespace

bool isInGgufLayout(const Model& model) {
    return model.container.format->hasGgmlNames() && !model.hasConfig();
}

void requireGgufSource(const Model& source) {
    const fs::path& path = source.container.path;
    if (source.isAdapter) {
        failAt(path, "it is an adapter, which cannot be made a GGUF; merge it into its base, and export that.");
    }
    if (source.isOnlyComponents) {
        failAt(path, "it is a pipeline, and a GGUF holds one model; open the folder of a component.");
    }
    if (!source.hasConfig() && !source.container.format->hasMetaNames()) {
        failAt(path, "a GGUF needs the model's settings, and it has no {}; open the model's folder.", configFileName);
    }
    if (!source.foreignQuantization.empty()) {
        failAt(path,
               "its weights are quantized as {}, which Weightscope does not decode; export the unquantized model.",
               source.foreignQuantization);
    }
}

void undoCastsOfSmallTensors(Draft& draft, const std::vector<Weight>& before) {
    const bool hasGgufNames = isInGgufLayout(draft.model);
    for (size_t index = 0; index < before.size(); ++index) {
        const Weight& weight = before[index];
        const Part& part = weight.part;
        const bool staysWide = part.block == Block::Router || weight.role == Role::Bias ||
                               (part.block == Block::Embedding && part.slot != Slot::Tokens) ||
                               (part.slot == Slot::State && weight.role == Role::Convolution);
        const bool isMatrix = hasGgufNames ? isLlamaMatrix(weight) : weight.values->shape().size() > 1 && !staysWide;
        if (!isMatrix && !weight.isQuantized()) {
            draft.model.weights[index] = weight;
        }
    }
    draft.notes.emplace_back("Only matrices are cast, since llama.cpp needs norms, biases and the like in float32.");
}

ModelPtr splitOffMmproj(Draft& draft, const QuantizeStep* quantization, std::vector<std::string>& losses) {
    Model& model = draft.model;
    if (isInGgufLayout(model) || std::ranges::none_of(model.weights, [](const Weight& weight) {
            return !weight.isDropped && weight.part.component == Component::Vision;
        })) {
        return nullptr;
    }
    unpackAll(draft);
    try {
        Mmproj mmproj = mmprojOf(model, towerMatrixType(model, quantization));
        for (const size_t index : mmproj.sources) {
            model.weights[index].isDropped = true;
            model.weights[index].role = Role::Part;
        }
        draft.notes.push_back(std::move(mmproj.note));
        return std::make_shared<const Model>(std::move(mmproj.model));
    } catch (const Refusal& reason) {
        losses.push_back(fmt::format(
            "No mmproj file is written, so llama.cpp cannot show the model pictures, since {}.", reason.what()));
        return nullptr;
    }
}

void fitToGguf(Draft& draft, const Model& source, const std::vector<MetadataStep>& metadataSteps,
               std::vector<std::string>& losses) {
    Model& model = draft.model;
    const bool wasGguf = isInGgufLayout(source);
    if (wasGguf) {
        std::erase_if(model.container.properties, [](const Property& key) { return key.key.starts_with("split."); });
        warnOfChangedStructure(draft, source);
    } else {
        translateFromTransformers(draft, source, losses);
    }
    if (const LlamaMix* type = commonFloatType(model);
        type != nullptr && (!wasGguf || type != commonFloatType(source))) {
        GgufKeys(model.container.properties).setSize("general.file_type", type->fileType);
    }
    for (const MetadataStep& step : metadataSteps) {
        editKey(draft, step);
    }
}

void keepGgmlBlocks(Draft& draft, const Model& source) {
    const bool isBigEndian = isInGgufLayout(source) && isBigEndianGguf(source.container);
    for (size_t index = 0; index < source.weights.size(); ++index) {
        Weight& weight = draft.model.weights[index];
        if (weight.isDropped || weight.packing || !weight.isQuantized()) {
            continue;
        }
        if (isEdited(weight, source.weights[index])) {
            draft.unpack(weight);
            continue;
        }
        if (isBigEndian) {
            failAt(source.container.path,
                   "the {} blocks of '{}' are big-endian, and an export is little-endian; cast the model, or turn it "
                   "with llama.cpp's gguf-convert-endian first.",
                   weight.typeName(), weight.name);
        }
        weight.packing = std::make_shared<const Packing>(
            Packing{weight.encoding->type, DType::U8, DType::F32, weight.encoding->parts});
    }
}

} // namespace ws
