#include "study/operations.h"

#include "inference/encoders/encoder_network.h"
#include "model/config.h"
#include "model/counts.h"
#include "model/dimensions.h"
#include "model/parts.h"

#include <unordered_map>

namespace ws {
namespace {

/// The side of each convolution's output, by its weight. Empty unless the engine knows the network.
std::map<size_t, int64_t> convolutionSides(Job& job, const Model& model) {
    EncoderNetwork network;
    try {
        network = exampleKindOf(model) == ExampleKind::Pictures ? encoderOf(job, model) : EncoderNetwork();
    } catch (const Error&) {
        return {};
    }
    std::map<size_t, int64_t> sides;
    if (network.blocks.empty()) {
        return sides;
    }
    int64_t side = ceilDiv(network.preprocessor.size.empty() ? 224 : network.preprocessor.size.front(), 2);
    for (const Module& module : network.inputModules) {
        sides[module.position] = side;
    }
    side = ceilDiv(side, 2);
    for (const ResidualBlock& block : network.blocks) {
        for (const NormedConvolution& step : block.path) {
            sides[step.convolution.module.position] = side = ceilDiv(side, step.convolution.stride);
        }
        if (const auto& shortcut = block.shortcut) {
            sides[shortcut->convolution.module.position] = side;
        }
    }
    return sides;
}

std::optional<size_t> tiedHeadOf(const Model& model) {
    const auto isTokens = [](const Weight& weight) {
        return weight.part.is(Block::Embedding, Slot::Tokens) && weight.part.component == Component::Main;
    };
    const auto tokens = std::ranges::find_if(model.weights, isTokens);
    if (tokens == model.weights.end() ||
        std::ranges::any_of(model.weights, [](const Weight& weight) { return weight.part.slot == Slot::Logits; })) {
        return std::nullopt;
    }
    bool hasHead = false;
    if (namingOf(model) == Naming::Gguf) {
        const std::optional<Architecture> architecture = architectureOf(model);
        hasHead = architecture && isTrue(&architecture->family().fact("/settings/generates"));
    } else {
        const Json config = readConfig(model);
        hasHead = (isCausalLanguageModel(config) || modelClass(config).ends_with("ForConditionalGeneration")) &&
                  configTiesHead(model).value_or(true);
    }
    return hasHead ? std::optional(static_cast<size_t>(tokens - model.weights.begin())) : std::nullopt;
}

/// The same for one matrix of all of a layer's experts.
std::string withoutLastNumber(const std::string& name) {
    std::vector<std::string> words = split(name, '.');
    const auto last =
        std::find_if(words.rbegin(), words.rend(), [](const std::string& word) { return parseSize(word).has_value(); });
    if (last != words.rend()) {
        last->clear();
    }
    return join(words, ".");
}

bool isMultiplied(const Weight& weight) {
    return !weight.isDropped && weight.values->shape().size() > 1 &&
           (weight.role == Role::Linear || weight.role == Role::Head || weight.role == Role::Convolution ||
            (weight.role == Role::Other && weight.part.isMatrix()));
}

} // namespace

Operations operationsOf(Job& job, const Model& model) {
    const std::map<size_t, int64_t> sides = convolutionSides(job, model);
    Operations operations{0, sides.empty() ? "token" : "picture", {}, tiedHeadOf(model)};
    const int64_t active = statedDimensions(model)[Dimension::ActiveExperts];
    std::unordered_map<std::string, int64_t> separateExperts;
    std::unordered_map<std::string, int64_t> remainders;
    for (const Weight& weight : model.weights) {
        if (weight.part.block == Block::Experts && isMultiplied(weight)) {
            ++separateExperts[withoutLastNumber(weight.name)];
        }
    }
    for (size_t index = 0; index < model.weights.size(); ++index) {
        const Weight& weight = model.weights[index];
        const Shape& shape = weight.values->shape();
        int64_t count = isMultiplied(weight) ? checkedMul(2, weight.values->elements()) : 0;
        bool isKnown = true;
        if (const auto side = sides.find(index); side != sides.end()) {
            count = checkedMul(count, checkedMul(side->second, side->second));
        } else if (count > 0 && weight.part.block == Block::Experts) {
            const int64_t experts = shape.size() > 2 ? shape.front() : separateExperts[withoutLastNumber(weight.name)];
            isKnown = active > 0;
            // The remainders of a layer's experts add up to a whole.
            int64_t& remainder = remainders[withoutLastNumber(weight.name)];
            const int64_t routed =
                checkedAdd(checkedMul(count, isKnown ? std::min(active, experts) : experts), remainder);
            count = routed / experts;
            remainder = routed % experts;
        } else if (count > 0 && shape.size() > 3) {
            // Each patch becomes one token.
            isKnown = contains(weight.name, "patch");
        }
        operations.byWeight.push_back(isKnown ? std::optional(count) : std::nullopt);
        operations.count = checkedAdd(operations.count, weight.part.component == Component::Main ? count : 0);
    }
    if (operations.tiedHead) {
        operations.count =
            checkedAdd(operations.count, checkedMul(2, model.weights[*operations.tiedHead].values->elements()));
    }
    return operations;
}

} // namespace ws
