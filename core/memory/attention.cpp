#include "memory/attention.h"

#include "formats/gguf/reader.h"
#include "model/config.h"
#include "model/dimensions.h"
#include "model/parts.h"
#include "model/translation/translation.h"

namespace ws {
namespace {

Json languageConfigOf(const Model& model) {
    if (model.translation && model.translation->refusal.empty()) {
        return model.translation->config;
    }
    const Json config = readConfig(model);
    const Json* text = member(config, "text_config");
    return text != nullptr && text->is_object() ? *text : config;
}

bool generatesNothing(const Model& model) {
    const Json config = readConfig(model);
    const std::string name = modelClass(config);
    const bool isEncoder = familyOf(model.modelType).fact("/settings/generates") == false ||
                           familyOf(model.modelType).fact("/settings/generates") == "$is_decoder";
    const bool isTimms = config.contains("pretrained_cfg");
    return (isEncoder && !isTrue(member(config, "is_decoder"))) || isTimms ||
           std::ranges::any_of(std::array{"EncoderModel", "ForMaskedLM", "ForImageClassification", "ForCTC"},
                               [&](const char* end) { return name.ends_with(end); });
}

/// A config that was edited, or belongs to another model, must not pass for the truth.
void requireDepth(const LoadedModel& loaded, const AttentionShape& attention, int64_t layers) {
    if (std::ranges::none_of(loaded.stacks, [&](const auto& stack) {
            return (!attention.attendsToEncoder || contains(stack.first, "decoder")) && stack.second == layers;
        })) {
        refuse("its tensors are not those of the {} that its config states", countOf(layers, "layer"));
    }
}

void requireOutputs(const LoadedParameter& parameter, int64_t expected) {
    if (expected > 0 && parameter.shape.front() != expected) {
        refuse("'{}' has {} outputs where its config calls for {}", parameter.name,
               formatCount(parameter.shape.front()), formatCount(expected));
    }
}

void requireShapes(const LoadedModel& loaded, const Architecture& architecture) {
    for (const LoadedParameter& parameter : loaded.parameters) {
        const bool feedsCache = parameter.part.block == Block::Attention || parameter.part.block == Block::Recurrent;
        const std::optional<TensorMatch> match = feedsCache && parameter.role == Role::Linear && parameter.layer
                                                     ? architecture.family().match(parameter.name)
                                                     : std::nullopt;
        if (match && match->row->stack == Stack::Layers) {
            requireOutputs(parameter, architecture.lengthOf(match->row->dimensions.front(), match->layer));
        }
    }
}

LayerCache cacheOfLayer(const Architecture& architecture, int64_t layer) {
    LayerCache cache;
    if (architecture.hasBlock(Block::Recurrent, layer)) {
        cache.convolutionState = architecture.size("convolution_state", layer);
        cache.recurrentState = architecture.size("recurrent_state", layer);
    }
    if (architecture.hasBlock(Block::Attention, layer) && !architecture.holds("shares_cache", layer)) {
        // Asked for first, so that a refusal names the config's key.
        architecture.size("head_size", layer);
        cache.heads = architecture.size("cached_heads", layer);
        cache.keySize = architecture.size("cached_key_size", layer);
        cache.valueSize = architecture.size("cached_value_size", layer);
        cache.window = architecture.windowOf(layer);
        if (cache.keySize < 1) {
            refuse("its config does not state its heads and their size");
        }
    }
    return cache;
}

void deriveFromDescription(const Model& model, const LoadedModel& loaded, AttentionShape& attention) {
    const std::optional<Architecture> architecture = languageArchitectureOf(model);
    if (!architecture) {
        const std::string type = asText(member(languageConfigOf(model), "model_type"));
        if (type.empty()) {
            refuse("no config names its architecture");
        }
        refuse("Weightscope does not know how the architecture '{}' attends", type);
    }
    attention.ownContext = architecture->size("context");
    attention.heads = architecture->size("heads");
    attention.keyValueHeads = architecture->size("kv_heads");
    for (const char* key : {"add_cross_attention", "use_bidirectional_attention"}) {
        // "vision" lets only an image's tokens look ahead, and they are cached like any others.
        if (architecture->holds(fmt::format("${0} && ${0} != 'vision'", key))) {
            refuse("its config sets {}, which changes what is cached", key);
        }
    }
    attention.attendsToEncoder =
        architecture->depthOf(Stack::Encoder) > 0 && !isCausalLanguageModel(architecture->config());
    attention.encoderTokens = architecture->size("encoder_context");
    const int64_t depth = architecture->depthOf(Stack::Layers);
    requireDepth(loaded, attention, depth);
    for (int64_t layer = 0; layer < depth; ++layer) {
        attention.layers.push_back(cacheOfLayer(*architecture, layer));
    }
    requireShapes(loaded, *architecture);
}

/// For a GGUF that has no config in transformers' terms. It states all its sizes, and not which layers have a window.
void deriveFromGguf(const Model& model, const LoadedModel& loaded, AttentionShape& attention) {
    const std::string name = ggufArchitectureOf(model);
    const auto stated = [&](const char* key) { return ggufValue(model.container, name + "." + key); };
    // The keys do not tell the size of a latent cache or of a recurrent state in this way.
    const Family& family = familyOfGguf(name);
    if (family.modelType.empty() || Architecture::withDefaults(family).holds("kv_latent || recurrence")) {
        refuse("Weightscope does not know how the architecture '{}' attends", name);
    }
    if (const Json* heads = stated("attention.head_count_kv"); heads != nullptr && !asSize(heads)) {
        refuse("its head_count_kv is not one whole number");
    }
    std::map<Dimension, int64_t> sizes = statedDimensions(model);
    const int64_t keySize = asSize(stated("attention.key_length"))
                                .value_or(sizes[Dimension::Hidden] / std::max<int64_t>(attention.heads, 1));
    if (std::min({sizes[Dimension::Layers], attention.heads, keySize}) < 1) {
        refuse("it does not state its layers, heads and their size");
    }
    requireDepth(loaded, attention, sizes[Dimension::Layers]);
    for (const LoadedParameter& parameter : loaded.parameters) {
        if (parameter.role == Role::Linear && parameter.part.is(Block::Attention, Slot::Key)) {
            requireOutputs(parameter, checkedMul(attention.keyValueHeads, keySize));
        }
    }
    attention.layers.assign(
        static_cast<size_t>(sizes[Dimension::Layers]),
        {attention.keyValueHeads, keySize, asSize(stated("attention.value_length")).value_or(keySize)});
    if (asSize(stated("attention.sliding_window")) > 0) {
        attention.notes.emplace_back("A GGUF does not say which layers have its sliding window, so all are counted in "
                                     "full; the cache may be smaller.");
    }
}

} // namespace

std::optional<Architecture> languageArchitectureOf(const Model& model) {
    std::optional<Architecture> architecture = model.translation ? std::nullopt : architectureOf(model);
    return architecture ? architecture : Architecture::of(languageConfigOf(model));
}

AttentionShape attentionOf(const Model& model, const LoadedModel& loaded) {
    std::map<Dimension, int64_t> stated = statedDimensions(model);
    AttentionShape attention;
    attention.ownContext = stated[Dimension::Context];
    attention.heads = stated[Dimension::Heads];
    attention.keyValueHeads = stated[Dimension::KeyValueHeads] > 0 ? stated[Dimension::KeyValueHeads] : attention.heads;
    try {
        const bool isTranslated = model.translation && model.translation->refusal.empty();
        (ggufArchitectureOf(model).empty() || isTranslated ? deriveFromDescription : deriveFromGguf)(model, loaded,
                                                                                                     attention);
        attention.cache = AttentionShape::Cache::Known;
    } catch (const Refusal& reason) {
        attention.reason = reason.what();
    } catch (const SizeOverflow&) {
        attention.reason = "the sizes in its config do not fit in 64 bits";
    }
    if (generatesNothing(model)) {
        attention.cache = AttentionShape::Cache::None;
        attention.reason = "it reads its whole input at once and generates nothing";
    }
    if (attention.attendsToEncoder && attention.encoderTokens == 0) {
        attention.notes.emplace_back("The encoder's input is taken to be as long as the context.");
    }
    if (std::ranges::any_of(attention.layers, [](const LayerCache& layer) { return layer.recurrentState > 0; })) {
        attention.notes.emplace_back(
            "Recurrent layers keep a state of fixed size, in float32 whatever the cache's type.");
    }
    return attention;
}

int64_t cacheBytes(const AttentionShape& attention, const CacheShare& share, int64_t context) {
    const int64_t encoderTokens = !attention.attendsToEncoder   ? 0
                                  : attention.encoderTokens > 0 ? attention.encoderTokens
                                                                : context;
    int64_t bytes = 0;
    for (int64_t index = share.firstLayer; index < share.firstLayer + share.layers; ++index) {
        const LayerCache& layer = attention.layers.at(static_cast<size_t>(index));
        const int64_t tokens = checkedAdd(encoderTokens, layer.window > 0 ? std::min(layer.window, context) : context);
        const int64_t blocks = checkedAdd(layer.keySize, layer.valueSize) / share.type.blockValues;
        const int64_t heads = ceilDiv(layer.heads, share.tensorDegree);
        bytes = checkedAdd(bytes, checkedMul(tokens, checkedMul(checkedMul(blocks, share.type.blockBytes), heads)));
        bytes = checkedAdd(bytes, layer.convolutionState * bytesOf(attention.computeType) +
                                      layer.recurrentState * bytesOf(DType::F32));
    }
    return checkedMul(bytes, share.batch);
}

} // namespace ws
