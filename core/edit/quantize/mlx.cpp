#include "architecture/rope.h"
#include "edit/quantize/linear_layers.h"
#include "edit/quantize/types.h"
#include "model/config.h"
#include "model/packed/mlx_write.h"
#include "model/parts.h"

#include <numeric>

namespace ws {
namespace {

constexpr std::array<int64_t, 3> mlxGroups{32, 64, 128};
constexpr int64_t usualMlxGroup = 64;

constexpr std::array mlxTypes{
    QuantizationType{"mlx2", "MLX 2-bit", "For Macs: the smallest, and very lossy.", mlxGroups, usualMlxGroup, true},
    QuantizationType{"mlx3", "MLX 3-bit", "For Macs: small, and lossy.", mlxGroups, usualMlxGroup},
    QuantizationType{"mlx4", "MLX 4-bit", "The usual choice for Macs.", mlxGroups, usualMlxGroup},
    QuantizationType{"mlx5", "MLX 5-bit", "For Macs: a little larger, and better.", mlxGroups, usualMlxGroup},
    QuantizationType{"mlx6", "MLX 6-bit", "For Macs: little is lost.", mlxGroups, usualMlxGroup},
    QuantizationType{"mlx8", "MLX 8-bit", "For Macs: almost lossless.", mlxGroups, usualMlxGroup},
};

/// mlx-lm reads RoPE under the keys of transformers 4, and silently takes its own defaults for what a config leaves
/// out.
void completeConfigForMlx(Model& model, const Architecture& architecture) {
    Json config = readConfig(model);
    for (const auto& [key, value] : architecture.family().fact("/defaults").items()) {
        if (!value.is_null()) {
            config.emplace(key, Json(value));
        }
    }
    config["tie_word_embeddings"] = configTiesHead(model).value_or(false);
    const Json& scalings = architecture.family().fact("/mlx/rope_scalings");
    const std::string localKey = asText(&architecture.family().fact("/mlx/sliding_rope_base"));
    for (int64_t layer = 0; layer < architecture.depthOf(Stack::Layers); ++layer) {
        const Rope rope = ropeOf(architecture, layer);
        const bool isLocal = !localKey.empty() && architecture.windowOf(layer) > 0;
        if (rope.kind != "default" && (isLocal || std::ranges::count(scalings, Json(rope.kind)) == 0)) {
            failAt(model.container.path, "mlx-lm is not known to scale this model's RoPE by {}; export a GGUF.",
                   rope.kind);
        }
        config[isLocal ? localKey : "rope_theta"] = rope.base;
        if (rope.kind != "default") {
            config["rope_scaling"] = rope.stated;
            config["rope_scaling"]["type"] = rope.kind;
        }
    }
    writeConfig(model, config);
    model.container.metadata["format"] = "mlx";
}

Architecture architectureForMlx(const Model& model) {
    const std::optional<Architecture> architecture = architectureOf(model);
    if (!architecture || model.family == nullptr || model.family->fact("/mlx").is_null() ||
        !isCausalLanguageModel(readConfig(model)) || model.find("model.embed_tokens.weight") == nullptr) {
        failAt(model.container.path,
               "MLX is written for folders of these language models: {}; export a GGUF, which runs on Macs too.",
               familiesWith("/mlx"));
    }
    return *architecture;
}

void quantizeForMlx(Draft& draft, const QuantizeStep& step) {
    Model& model = draft.model;
    completeConfigForMlx(model, architectureForMlx(model));
    const bool isTied = configTiesHead(model).value_or(false);
    for (Weight& weight : model.weights) {
        draft.unpack(weight);
        // mlx-lm takes no tensor that its model lacks.
        weight.isDropped = weight.isDropped || !isParameter(weight.role) ||
                           (weight.role == Role::Head && isTied && !weight.tiedTo.empty());
    }
    const auto isMatrix = [](const Weight& weight) {
        return (weight.role == Role::Linear || weight.role == Role::Head || weight.role == Role::Embedding) &&
               weight.values->shape().size() == 2 && weight.values->elements() > 0 && isFloat(weight.values->dtype());
    };
    std::vector<size_t> selected;
    for (const TieGroup& group : selectWeights(model, step.selection, isMatrix, isMatrix, draft.warnings)) {
        std::ranges::copy_if(group, std::back_inserter(selected),
                             [&](size_t index) { return !model.weights[index].isDropped; });
    }
    std::map<size_t, std::string> types = ownTypesAmong(model, step, selected);
    std::vector<std::string> left;
    for (const size_t index : selected) {
        Weight& weight = model.weights[index];
        const int64_t group = std::gcd(weight.values->shape().back(), step.blockSize.value_or(usualMlxGroup));
        if (group < mlxGroups.front()) {
            left.push_back(weight.name);
        } else {
            packAsMlx(weight, types.try_emplace(index, step.type).first->second.back() - '0', group);
        }
    }
    noteUngrouped(draft, left, mlxGroups.front());
    finishPacking(draft, step);
}

std::vector<std::string_view> mlxTypeNames() {
    std::vector<std::string_view> names;
    std::ranges::transform(mlxTypes, std::back_inserter(names), &QuantizationType::name);
    return names;
}

} // namespace

const Runtime& mlxRuntime() {
    static const Runtime runtime{"MLX", "mlx-lm on a Mac", false, mlxTypes, mlxTypeNames, quantizeForMlx};
    return runtime;
}

} // namespace ws
