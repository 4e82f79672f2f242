#include "inference/network.h"

#include "formats/gguf/reader.h"
#include "model/config.h"
#include "model/parts.h"
#include "model/translation/tensor_table.h"
#include "model/wrappers.h"

namespace ws {
namespace {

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

/// The config that opening an export of the model would give.
Json configOf(Job& job, const Model& model, Naming naming) {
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

NetworkPart& partFor(Network& network, const std::string& ggmlName) {
    static const std::map<std::string_view, WsSlot> slots{{"attn_norm", WsAttentionNorm},
                                                          {"attn_q", WsQuery},
                                                          {"attn_qkv", WsQuery},
                                                          {"attn_k", WsKey},
                                                          {"attn_v", WsValue},
                                                          {"attn_q_norm", WsQueryNorm},
                                                          {"attn_k_norm", WsKeyNorm},
                                                          {"attn_output", WsOutput},
                                                          {"ffn_norm", WsMlpNorm},
                                                          {"ffn_gate", WsGate},
                                                          {"ffn_up", WsUp},
                                                          {"ffn_down", WsDown}};
    const std::string module = moduleOf(ggmlName);
    if (const auto slot = slots.find(lastPart(module)); slot != slots.end()) {
        return network.layers.at(static_cast<size_t>(ggufLayerOf(ggmlName)))
            .parts.at(static_cast<size_t>(slot->second));
    }
    return module == "token_embd"      ? network.embedding
           : module == "position_embd" ? network.positions
           : module == "output_norm"   ? network.finalNorm
                                       : network.head;
}

/// Gives each tensor of the table its weight, and refuses a model that has more or fewer.
void placeWeights(const Model& model, const Json& config, Naming naming, Network& network) {
    std::map<std::string, size_t> unplaced;
    for (size_t position = 0; position < model.weights.size(); ++position) {
        const Weight& weight = model.weights[position];
        if (!weight.isDropped && !isLeftOver(weight) && !isRotaryTable(weight)) {
            unplaced.emplace(withoutBase(weight.name), position);
        }
    }
    const bool sharesHead = naming != Naming::Transformers || configTiesHead(model).value_or(false);
    const bool isTransformers = naming == Naming::Transformers;
    std::vector<std::pair<size_t, DecoderTensor>> placed;
    for (const DecoderTensor& tensor : decoderTensors(config, true)) {
        const std::string& name = isTransformers           ? tensor.transformers
                                  : naming == Naming::Gguf ? tensor.ggml
                                                           : tensor.meta;
        const auto found = unplaced.extract(withoutBase(name));
        if (const bool isShared = sharesHead && hasAxis(tensor.dimensions.front(), "vocabulary");
            found.empty() && !isShared) {
            refuse("it has no {}", name);
        }
        if (found.empty()) {
            continue;
        }
        const Weight& weight = model.weights[found.mapped()];
        NetworkPart& part = partFor(network, tensor.ggml);
        (tensor.ggml.ends_with(".bias") ? part.bias : part.weight) = weight.values;
        part.isTransposed = part.isTransposed || (isTransformers && tensor.isConv1d && !weight.packing);
        part.positions.push_back(found.mapped());
        network.rotatesNeighbours = network.rotatesNeighbours || (!isTransformers && tensor.pairsRows);
        placed.emplace_back(found.mapped(), tensor);
    }
    if (!unplaced.empty()) {
        refuse("nothing that is implemented uses its '{}'", model.weights[unplaced.begin()->second].name);
    }
    // A tied pair may be stored under either name.
    network.head = network.head.weight ? network.head : network.embedding;
    network.embedding = network.embedding.weight ? network.embedding : network.head;
    if (!network.embedding.weight) {
        refuse("it has no token embedding");
    }
    Decoder& sizes = network.sizes;
    const NetworkPart& up = network.layers.front().parts[WsUp];
    sizes.vocabulary = asMatrix(network.embedding.weight->shape()).rows;
    sizes.mlp = up.isTransposed ? asMatrix(up.weight->shape()).columns : asMatrix(up.weight->shape()).rows;
    for (const auto& [position, tensor] : placed) {
        requireFit(model.weights[position], tensor, sizes,
                   tensor.isConv1d && partFor(network, tensor.ggml).isTransposed);
    }
}

std::vector<TokenId> endTokensOf(const Json& config, const Json& generation) {
    std::vector<TokenId> ends;
    for (const Json& stated : {config.value("eos_token_id", Json()), generation.value("eos_token_id", Json())}) {
        for (const Json& id : stated) {
            if (const std::optional<int64_t> size = asSize(&id); size && *size <= INT32_MAX) {
                ends.push_back(static_cast<TokenId>(*size));
            }
        }
    }
    return ends;
}

Network describe(Job& job, Model model) {
    requireWhole(model);
    const Naming naming = namingOf(model);
    const Json config = configOf(job, model, naming);
    if (naming == Naming::Transformers) {
        unwrap(model);
    }
    Network network{model.container.path};
    readNetworkSettings(model, config, network);
    placeWeights(model, config, naming, network);
    network.endTokens = endTokensOf(config, readConfig(model, generationConfigFileName));
    network.key = makeKey("network", jsonText(config), network.rotatesNeighbours);
    for (const NetworkPart* part : network.parts()) {
        network.key = makeKey("part", network.key, part->weight->key(), part->bias ? part->bias->key() : Key(),
                              part->isTransposed);
    }
    return network;
}

} // namespace

std::vector<const NetworkPart*> Network::parts() const {
    std::vector<const NetworkPart*> all{&embedding, &positions, &finalNorm, &head};
    for (const NetworkLayer& layer : layers) {
        std::ranges::transform(layer.parts, std::back_inserter(all), [](const NetworkPart& part) { return &part; });
    }
    std::erase_if(all, [](const NetworkPart* part) { return !part->weight; });
    return all;
}

Network networkOf(Job& job, const Model& model) {
    try {
        return describe(job, model);
    } catch (const Refusal& reason) {
        failAt(model.container.path, "Weightscope's engine cannot run it, since {}.", reason.what());
    }
}

} // namespace ws
