#include "model/dimensions.h"

#include "architecture/architecture.h"
#include "formats/gguf/reader.h"
#include "formats/meta.h"
#include "model/config.h"
#include "model/depth.h"

#include <fmt/ranges.h>

namespace ws {
namespace {

struct Row {
    Dimension id;
    const char* label;
    std::vector<const char*> keys; ///< The first that is present counts
    const char* ggufKey = "";
    const char* axis = "";
};

const std::vector<Row>& table() {
    using enum Dimension;
    static const std::vector<Row> rows{
        {Layers,
         "Layers",
         {"encoder_layers", "num_hidden_layers", "n_layer", "n_layers", "num_layers"},
         "block_count",
         "layers"},
        {DecoderLayers, "Decoder layers", {"decoder_layers", "num_decoder_layers"}},
        {Hidden, "Hidden size", {"hidden_size", "n_embd", "d_model", "dim"}, "embedding_length", "hidden"},
        {Heads,
         "Heads",
         {"num_attention_heads", "n_head", "n_heads", "num_heads", "encoder_attention_heads"},
         "attention.head_count",
         "heads"},
        {KeyValueHeads,
         "Key-value heads",
         {"num_key_value_heads", "n_kv_heads"},
         "attention.head_count_kv",
         "kv_heads"},
        {HeadSize, "Head size", {"head_dim", "d_kv"}, "attention.key_length", "head_size"},
        {Mlp,
         "MLP size",
         {"intermediate_size", "n_inner", "d_ff", "ffn_dim", "encoder_ffn_dim", "hidden_dim"},
         "feed_forward_length",
         "mlp"},
        {ExpertMlp, "Expert size", {"moe_intermediate_size"}, "expert_feed_forward_length", "expert_mlp"},
        {Experts,
         "Experts",
         {"num_local_experts", "num_experts", "n_routed_experts", "moe_num_experts", "num_routed_experts"},
         "expert_count",
         "experts"},
        {ActiveExperts,
         "Active experts",
         {"num_experts_per_tok", "num_experts_per_token", "top_k_experts", "moe_top_k", "moe_topk", "moe_k",
          "num_selected_experts"},
         "expert_used_count",
         "active_experts"},
        {Vocabulary, "Vocabulary", {"vocab_size"}, "vocab_size", "vocabulary"},
        {Context,
         "Context",
         {"max_position_embeddings", "n_positions", "max_target_positions"},
         "context_length",
         "context"},
        {ImageSize, "Image size", {"image_size"}},
        {PatchSize, "Patch size", {"patch_size"}},
        {MelBins, "Mel bins", {"num_mel_bins"}},
        {Rank, "Rank", {"r"}},
        {Alpha, "Alpha", {"lora_alpha"}},
    };
    return rows;
}

Json settingsOf(const Model& model) {
    if (model.container.format->hasMetaNames()) {
        return metaParams(model.container);
    }
    return readConfig(model, model.isAdapter && !model.hasConfig() ? adapterConfigFileName : configFileName);
}

/// What the description's key holds, or else the class's default for it.
std::optional<int64_t> describedSize(const std::optional<Architecture>& architecture, const Row& row) {
    const std::string key = architecture ? architecture->keyOf(row.axis) : "";
    const Json size = architecture && !key.empty() ? architecture->setting(key) : Json();
    return asSize(&size);
}

void addFromShapes(const Model& model, std::map<Dimension, int64_t>& dimensions) {
    const auto embedding = std::ranges::find_if(model.weights, [](const Weight& weight) {
        return weight.role == Role::Embedding && isTokenEmbeddingName(weight.name) &&
               weight.values->shape().size() == 2;
    });
    if (embedding != model.weights.end()) {
        dimensions.try_emplace(Dimension::Vocabulary, embedding->values->shape()[0]);
        dimensions.try_emplace(Dimension::Hidden, embedding->values->shape()[1]);
    }
    if (!dimensions.contains(Dimension::Layers)) {
        for (const WeightKind& kind : kindsByDepth(model)) {
            int64_t& layers = dimensions[Dimension::Layers];
            layers = std::max(layers, kind.members.back().depth + 1);
        }
    }
}

} // namespace

std::map<Dimension, int64_t> statedDimensions(const Model& model) {
    const Json settings = settingsOf(model);
    const std::string architecture = asText(ggufValue(model.container, "general.architecture"));
    const Json* mlpSettings = member(settings, "ffn_config");
    const std::optional<Architecture> described = Architecture::of(settings);
    std::map<Dimension, int64_t> dimensions;
    for (const Row& row : table()) {
        std::optional<int64_t> size = asSize(ggufValue(model.container, architecture + "." + row.ggufKey));
        for (const char* key : row.keys) {
            size = size ? size : asSize(member(textConfig(settings), key));
            size = size || mlpSettings == nullptr ? size : asSize(member(*mlpSettings, key));
        }
        size = size ? size : describedSize(described, row);
        if (size && *size > 0) {
            dimensions.emplace(row.id, *size);
        }
    }
    return dimensions;
}

std::vector<std::pair<std::string, Json>> statedAxes(const Model& model) {
    const std::map<Dimension, int64_t> dimensions = statedDimensions(model);
    std::vector<std::pair<std::string, Json>> axes;
    for (const Row& row : table()) {
        if (const auto found = dimensions.find(row.id); found != dimensions.end()) {
            axes.emplace_back(row.axis, found->second);
        }
    }
    return axes;
}

std::vector<Fact> describeArchitecture(const Model& model) {
    const Json settings = settingsOf(model);
    std::vector<Fact> facts;
    for (const std::string& name : {modelClass(settings), asText(member(settings, "architecture")),
                                    asText(member(settings, "peft_type")), model.modelType}) {
        if (facts.empty() && !name.empty()) {
            facts.push_back({"Architecture", name});
        }
    }
    std::map<Dimension, int64_t> dimensions = statedDimensions(model);
    addFromShapes(model, dimensions);
    for (const Row& row : table()) {
        if (const auto found = dimensions.find(row.id); found != dimensions.end()) {
            const bool isEncoders = row.id == Dimension::Layers && dimensions.contains(Dimension::DecoderLayers);
            facts.push_back({isEncoders ? "Encoder layers" : row.label, formatCount(found->second)});
        }
    }
    constexpr size_t mostStages = 8;
    for (const auto& [label, key] : {std::pair{"Blocks by stage", "depths"}, {"Stage widths", "hidden_sizes"}}) {
        if (const auto sizes = asSizes(member(settings, key)); sizes && sizes->size() <= mostStages) {
            facts.push_back({label, fmt::format("{}", fmt::join(*sizes, " · "))});
        }
    }
    const Json* labels = member(settings, "id2label");
    if (const auto classes = labels != nullptr && contains(modelClass(settings), "Classification")
                                 ? std::optional(std::ssize(*labels))
                                 : asSize(member(settings, "num_classes"))) {
        facts.push_back({"Classes", formatCount(*classes)});
    }
    return facts;
}

} // namespace ws
