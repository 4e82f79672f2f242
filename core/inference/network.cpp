#include "inference/network.h"

#include "architecture/rope.h"
#include "formats/gguf/reader.h"
#include "inference/blocks/blocks.h"
#include "inference/encoders/encoder_network.h"
#include "model/config.h"
#include "model/parts.h"
#include "model/translation/translation.h"
#include "model/wrappers.h"

#include <cmath>

namespace ws {
namespace {

/// Whether a scheme of compressed-tensors rounds activations. Eight bits change little, and fewer much.
bool roundsActivations(const Json& groups) {
    bool rounds = false;
    for (const Json& group : groups) {
        for (const char* key : {"input_activations", "output_activations"}) {
            if (const Json* scheme = setting(group, key)) {
                if (asSize(member(*scheme, "num_bits")).value_or(8) < 8) {
                    refuse("its quantization rounds {} to fewer than 8 bits, which is not implemented", key);
                }
                rounds = true;
            }
        }
    }
    return rounds;
}

} // namespace

void requireWhole(const Model& model) {
    if (model.isAdapter) {
        refuse("it is an adapter, and must be merged into its base by a recipe");
    }
    if (model.isPartial()) {
        refuse("it is only partly readable");
    }
    if (!model.foreignQuantization.empty()) {
        refuse("its weights are quantized as {}, which is not decoded", model.foreignQuantization);
    }
}

Json configToRun(Job& job, const Model& model, Naming naming) {
    if (naming == Naming::Transformers) {
        if (!model.hasConfig()) {
            refuse("it has no {} to say what it computes", configFileName);
        }
        return readConfig(model);
    }
    Model plain = model;
    std::erase_if(plain.weights, [](const Weight& weight) { return weight.isDropped; });
    for (Weight& weight : plain.weights) {
        weight.packing = nullptr;
    }
    prepareTranslation(job, plain);
    if (!plain.translation->refusal.empty()) {
        refuse("{}", plain.translation->refusal);
    }
    return plain.translation->config;
}

/// The engine knows only the weights' rounding.
void readQuantization(const Json& config, Network& network) {
    const Json* quantization = setting(config, "quantization_config");
    if (quantization == nullptr) {
        return;
    }
    for (const char* key : {"transform_config", "kv_cache_scheme"}) {
        if (const Json* stated = setting(*quantization, key); stated != nullptr && !stated->empty()) {
            refuse("its quantization has a {}, which is not implemented", key);
        }
    }
    const Json* groups = setting(*quantization, "config_groups");
    network.runtimeRoundsActivations = (groups != nullptr && roundsActivations(*groups)) ||
                                       isTrue(member(*quantization, "load_in_8bit")) ||
                                       asText(member(*quantization, "quant_method")).ends_with("fp8");
}

namespace {

/// A tied pair may be stored under either name.
std::pair<Module, Module> takeEmbeddingAndHead(const LayerSource& outside, bool mayShare) {
    const bool hasEmbedding = outside.table.has("embedding.tokens", outside.number);
    const bool hasHead = outside.table.has("head.logits", outside.number);
    const Module embedding = outside.take(mayShare && hasHead && !hasEmbedding ? "head.logits" : "embedding.tokens");
    return {embedding, mayShare && !(hasHead && hasEmbedding) ? embedding : outside.take("head.logits")};
}

std::function<void(Pass&)> embeddingFunction(const LayerSource& outside, const Module& tokens) {
    const int64_t width = tokens.inputs();
    const double scale = outside.numberOr(
        "embedding_scale", outside.holds("scales_embedding_by_width") ? std::sqrt(static_cast<double>(width)) : 1);
    return [tokens, width, scale, positions = outside.takeIfDescribed("embedding.positions"),
            isReadAgain = outside.architecture().hasBlock(Block::LayerInput, 0)](Pass& pass) {
        States& states = pass.states;
        states.values = pass.session.lookUp(tokens.weight, states.tokens, {0, width}) * scale;
        if (positions) {
            states.values = pass.forEachBatch([&](const Batch& batch) {
                return batch.of(states.values) +
                       pass.session.load(positions.weight, Range{batch.earlier, batch.length});
            });
        }
        states.embeddings = isReadAgain ? states.values : Array();
    };
}

void readContext(const LayerSource& outside, Network& network) {
    const Architecture& architecture = outside.architecture();
    const bool hasLimit = !architecture.keyOf("context").empty();
    network.context = hasLimit ? outside.size("context") : INT32_MAX;
    network.runsBeyondContext = !outside.table.describes("embedding.positions", outside.number);
    for (int64_t layer = 0; layer < network.depth(); ++layer) {
        if (architecture.hasBlock(Block::Attention, layer) && architecture.holds("rotates", layer)) {
            const Rope rope = ropeOf(architecture, layer);
            network.rotationChangesAfter = rope.dependsOnLength() ? rope.originalContext : network.rotationChangesAfter;
        }
    }
}

std::vector<TokenId> endTokensOf(std::initializer_list<Json> configs) {
    std::vector<TokenId> ends;
    for (const Json& config : configs) {
        for (const Json& id : config.value("eos_token_id", Json())) {
            if (const std::optional<int64_t> size = asSize(&id); size && *size <= INT32_MAX) {
                ends.push_back(static_cast<TokenId>(*size));
            }
        }
    }
    return ends;
}

Architecture runnableArchitecture(const Json& config) {
    const std::optional<Architecture> architecture = Architecture::of(config);
    const auto runs = [](const Family& family) { return isTrue(&family.fact("/engine")); };
    // timm's configs have the second key.
    const std::string type = asText(member(config, config.contains("model_type") ? "model_type" : "architecture"));
    if (!architecture || !runs(familyOf(type)) || !runs(architecture->family())) {
        refuse("its architecture, '{}', is not implemented; the manual lists those that are",
               architecture && runs(familyOf(type)) ? architecture->family().modelType : type);
    }
    requireLanguageModelClass(config);
    requireAsDescribed(config, *architecture);
    requireUsual(architecture->config(), "is_causal", {true});
    return *architecture;
}

void keyLayers(Network& network, Json config, Naming naming) {
    // The weights' own keys tell how they were rounded.
    config.erase("quantization_config");
    Key key = makeKey("layers", jsonText(config), naming);
    const auto add = [&key](const std::vector<Module>& modules) {
        for (const Module& module : modules) {
            key = makeKey("module", key, module.weight->key(), module.weight->shape(),
                          module.bias ? module.bias->key() : Key(), module.part.block, module.part.slot,
                          module.isTransposed, module.isInterleaved);
        }
    };
    add(network.inputModules);
    for (NetworkLayer& layer : network.layers) {
        add(layer.modules);
        layer.keySoFar = key;
    }
}

Network describe(Job& job, Model model) {
    requireWhole(model);
    if (const std::optional<ExampleKind> kind = exampleKindOf(model)) {
        refuse("it predicts no text, and is run on {}",
               kind == ExampleKind::Texts ? "a table of texts" : "a folder of pictures");
    }
    const Naming naming = namingOf(model);
    const Json config = configToRun(job, model, naming);
    if (naming == Naming::Transformers) {
        unwrap(model);
    }
    Network network{model.container.path};
    const Architecture architecture = runnableArchitecture(config);
    readQuantization(config, network);
    ModuleTable table(model, architecture, naming);
    const LayerSource outside{table, ModuleTable::outside};
    const auto [embedding, head] =
        takeEmbeddingAndHead(outside, naming != Naming::Transformers || configTiesHead(model).value_or(false) ||
                                          isTrue(member(architecture.config(), "tie_word_embeddings")));
    table.collect();
    network.hidden = outside.size("hidden");
    network.vocabulary = outside.size("vocabulary");
    network.embed = embeddingFunction(outside, embedding);
    network.inputModules = table.collect();
    network.inputModules.push_back(embedding);
    network.layers = composeLayers(table);
    network.finish = [norm = outside.normIfDescribed("final_norm")](Pass& pass) {
        pass.states.values = normalized(norm, pass.session, pass.states.values);
    };
    network.outputModules = table.collect();
    network.outputModules.push_back(network.head = head);
    network.logitScale = 1 / outside.numberOr("logit_divisor", 1);
    network.logitCap = outside.numberOr("logit_cap", 0);
    table.requireAllTaken();
    readContext(outside, network);
    network.endTokens = endTokensOf({config, architecture.config(), readConfig(model, generationConfigFileName)});
    network.key = makeKey("network", jsonText(config), table.key());
    keyLayers(network, config, naming);
    network.isCalibrated = model.container.metadata.contains(calibrationMethodKey) ||
                           ggufValue(model.container, calibrationMethodKey) != nullptr;
    return network;
}

} // namespace

double Network::operationsPerToken() const {
    int64_t weights = head ? head.weight->elements() : 0;
    for (const NetworkLayer& layer : layers) {
        weights += layer.weightsPerToken();
    }
    return 2 * static_cast<double>(weights);
}

Network networkOf(Job& job, const Model& model) {
    try {
        return describe(job, model);
    } catch (const Refusal& reason) {
        failAt(model.container.path, "Weightscope's engine cannot run it, since {}.", reason.what());
    }
}

} // namespace ws
