#include "analysis/health/checks.h"

#include "model/config.h"
#include "model/parts.h"

#include <set>

namespace ws::health {
namespace {

/// Compares a model's tensors with those that its family's description and its config call for.
class ConfigCheck {
public:
    ConfigCheck(const HealthContext& context, Architecture architecture)
        : context_(context), architecture_(std::move(architecture)), naming_(namingOf(context.model)) {}

    Findings run() {
        const Model& model = context_.model;
        for (size_t index = 0; index < model.weights.size(); ++index) {
            const Weight& weight = model.weights[index];
            if (!isParameter(weight.role) || weight.part.component != Component::Main) {
                continue;
            }
            if (const std::optional<TensorMatch> match = architecture_.family().match(weight.name, naming_)) {
                checkShape(index, *match);
                noteLayer(weight, *match);
                present_.insert(match->row);
            }
        }
        for (const auto& [prefix, stack] : model.countsAreExact() ? stacks_ : Stacks()) {
            checkLayers(prefix, stack);
        }
        if (model.countsAreExact() && naming_ == Naming::Transformers && !model.translation) {
            checkPresence();
        }
        return std::move(findings_);
    }

private:
    struct Holders {
        const TensorRow* row = nullptr;
        std::set<int64_t> layers;
    };
    /// The layers that have each matrix, by what follows a layer's number in its name.
    using Matrices = std::map<std::string, Holders>;
    using Stacks = std::map<std::string, Matrices>;

    void checkShape(size_t index, const TensorMatch& match) {
        const Weight& weight = context_.model.weights[index];
        const Shape& shape = weight.values->shape();
        const int64_t depth = architecture_.depthOf(match.row->stack);
        if (match.row->dimensions.empty() || (depth > 0 && match.layer >= depth)) {
            return;
        }
        const bool isAsStored = naming_ == Naming::Transformers && !(weight.packing && weight.conv1d);
        const auto [known, isNew] = shapes_.try_emplace({match.row, match.layer, match.isBias, isAsStored});
        if (isNew) {
            known->second = architecture_.shapeOf(match.dimensions(isAsStored), match.layer);
        }
        Shape expected = known->second;
        for (size_t dimension = 0; dimension < std::min(expected.size(), shape.size()); ++dimension) {
            expected[dimension] = expected[dimension] > 0 ? expected[dimension] : shape[dimension];
        }
        // MLX has a convolution's channels last.
        const auto format = context_.model.container.metadata.find("format");
        if (shape.size() == 3 && format != context_.model.container.metadata.end() && format->second == "mlx" &&
            expected == Shape{shape[0], shape[2], shape[1]}) {
            return;
        }
        if (expected != shape) {
            findings_.push_back(context_.findingAt(index, Severity::Error,
                                                   fmt::format("Its shape is {}, but the config calls for {}.",
                                                               formatShape(shape), formatShape(expected))));
        }
    }

    void noteLayer(const Weight& weight, const TensorMatch& match) {
        if (match.row->stack != Stack::None && weight.role == Role::Linear) {
            const std::string suffix = weight.name.substr(weight.name.find('.', match.layerNumberAt));
            Holders& holders = stacks_[weight.name.substr(0, match.layerNumberAt)][suffix];
            holders.row = match.row;
            holders.layers.insert(match.layer);
        }
    }

    /// The layers as a whole, the token embedding and the final norm, without which no class can be built.
    void checkPresence() {
        const Family& family = architecture_.family();
        if (stacks_.empty() && !family.fact("/layer_list").is_null()) {
            findings_.push_back({Severity::Error, fmt::format("No tensor is named as in the layers of a {} model.",
                                                              context_.model.modelType)});
            return;
        }
        const auto has = [&](Slot slot) {
            return std::ranges::any_of(present_, [&](const TensorRow* row) { return row->part.slot == slot; });
        };
        // A tied pair may be stored under the head's name.
        bool hasTokens = has(Slot::Tokens) || (has(Slot::Logits) && configTiesHead(context_.model).value_or(false));
        for (const TensorRow& row : family.rows) {
            const bool lacksTokens = row.part.is(Block::Embedding, Slot::Tokens) && !std::exchange(hasTokens, true);
            const bool lacksNorm =
                row.stack == Stack::None && row.part.is(Block::None, Slot::Norm) && !present_.contains(&row);
            if (lacksTokens || lacksNorm) {
                findings_.push_back({Severity::Error, "It is missing, and the model cannot do without it.",
                                     family.moduleName(row, 0, naming_) + ".weight"});
            }
        }
    }

    void checkLayers(const std::string& prefix, const Matrices& matrices) {
        const int64_t stated = architecture_.depthOf(matrices.begin()->second.row->stack);
        if (stated == 0) {
            return;
        }
        std::set<int64_t> layers;
        for (const auto& entry : matrices) {
            layers.insert(entry.second.layers.begin(), entry.second.layers.end());
        }
        const int64_t present = std::distance(layers.begin(), layers.lower_bound(stated));
        if (present != stated || std::ssize(layers) != stated) {
            findings_.push_back({present < stated ? Severity::Error : Severity::Warning,
                                 fmt::format("The config calls for {}, but {}* has {}, numbered up to {}.",
                                             countOf(stated, "layer"), prefix, layers.size(), *layers.rbegin())});
        }
        layers.erase(layers.lower_bound(stated), layers.end());
        for (const auto& [suffix, holders] : matrices) {
            for (const int64_t layer : layers) {
                if (!holders.layers.contains(layer) && 2 * holders.layers.size() >= layers.size() &&
                    architecture_.hasRow(*holders.row, layer)) {
                    findings_.push_back({Severity::Error, "It is missing, though the other layers have theirs.",
                                         fmt::format("{}{}{}", prefix, layer, suffix)});
                }
            }
        }
    }

    const HealthContext& context_;
    Architecture architecture_;
    Naming naming_;
    Findings findings_;
    Stacks stacks_;
    std::set<const TensorRow*> present_;
    /// The experts of a layer share theirs.
    std::map<std::tuple<const TensorRow*, int64_t, bool, bool>, Shape> shapes_;
};

} // namespace

CheckReach reachOfConfigCheck(Job& /*job*/, const Model& model) {
    using enum CheckReach::Kind;
    if (model.isAdapter) {
        return {NotApplicable, "it is an adapter"};
    }
    const std::optional<Architecture> architecture = architectureOf(model);
    if (!architecture ||
        std::ranges::all_of(architecture->family().rows, [](const TensorRow& row) { return row.dimensions.empty(); })) {
        return {Nothing, model.modelType.empty()
                             ? "no config names its architecture"
                             : fmt::format("the shapes of '{}' are not described", model.modelType)};
    }
    if (!model.foreignQuantization.empty()) {
        return {Nothing, fmt::format("its quantization ({}) hides its shapes", model.foreignQuantization)};
    }
    const Json config = readConfig(model);
    if (config.contains("auto_map")) {
        return {Nothing, "it has code of its own"};
    }
    if (const Json* pruned = member(config, "pruned_heads"); pruned != nullptr && !pruned->empty()) {
        return {Nothing, "its config has pruned_heads"};
    }
    if (!model.countsAreExact()) {
        return {Part, "the tensors that are here may not be the whole model"};
    }
    const bool hasTowers = std::ranges::any_of(
        model.weights, [](const Weight& weight) { return weight.part.component != Component::Main; });
    return hasTowers ? CheckReach{Part, "only the language model's shapes are described"} : CheckReach();
}

Findings findConfigMismatches(Job& job, const HealthContext& context) {
    std::optional<Architecture> architecture = architectureOf(context.model);
    if (!architecture || reachOfConfigCheck(job, context.model).kind > CheckReach::Kind::Part) {
        return {};
    }
    try {
        return ConfigCheck(context, std::move(*architecture)).run();
    } catch (const Refusal& reason) {
        return {{Severity::Error, fmt::format("The model cannot be built, since {}.", reason.what())}};
    } catch (const SizeOverflow&) {
        return {{Severity::Error, "The model cannot be built, since the sizes in its config are too large."}};
    }
}

} // namespace ws::health
