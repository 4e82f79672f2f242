#include "memory/sharding.h"

#include <set>

namespace ws {
namespace {

Split splitInLayer(const LoadedParameter& parameter) {
    const Part& part = parameter.part;
    if (part.block == Block::Router) {
        return Split::Replicated;
    }
    if (part.block == Block::Recurrent || part.block == Block::LayerInput) {
        return Split::Unknown;
    }
    switch (part.slot) {
    case Slot::Key:
    case Slot::Value:
        return Split::KeyValueHeads;
    case Slot::QueryKeyValue:
        return Split::FusedHeads;
    case Slot::Query:
    case Slot::Gate:
    case Slot::Up:
    case Slot::GateUp:
        return Split::Outputs;
    case Slot::Output:
    case Slot::Down:
        return Split::Inputs;
    case Slot::Latent:
        // Every rank makes the latent, and expands it to its own heads.
        return parameter.shape.front() > parameter.shape.back() ? Split::Outputs : Split::Replicated;
    default:
        return Split::Unknown;
    }
}

Split splitOf(const LoadedParameter& parameter) {
    if (parameter.isAdapter || parameter.shape.empty() || parameter.role == Role::Norm) {
        return Split::Replicated;
    }
    if (parameter.isLanguageHead || parameter.part.is(Block::Embedding, Slot::Tokens)) {
        return Split::Vocabulary;
    }
    const Split split = parameter.layer ? splitInLayer(parameter) : Split::Unknown;
    // The bias of a layer that is split by inputs is added once, after the sum over the ranks.
    const bool isVector = parameter.shape.size() == 1 || parameter.role == Role::Bias;
    const bool isWhole =
        (isVector && (split == Split::Inputs || split == Split::Unknown)) || parameter.role == Role::Embedding;
    return isWhole ? Split::Replicated : split;
}

size_t dividedDimension(const LoadedParameter& parameter) {
    const size_t last = parameter.shape.size() - 1;
    // Families stack experts either way round, and the share is the same along either side.
    const bool isMatrix = last > 0 && parameter.role != Role::Other && parameter.role != Role::Bias;
    return parameter.split == Split::Inputs || !isMatrix ? last : last - 1;
}

std::string widthObstacle(const LoadedParameter& parameter, int64_t degree) {
    if (parameter.split != Split::Outputs && parameter.split != Split::Inputs) {
        return {};
    }
    const int64_t width = parameter.shape[dividedDimension(parameter)];
    if (width % degree != 0) {
        return fmt::format("the {} {} of '{}' are not divisible by it", formatCount(width),
                           parameter.split == Split::Inputs ? "inputs" : "outputs", parameter.name);
    }
    if (parameter.split == Split::Inputs && parameter.groupSize > 0 && width / degree % parameter.groupSize != 0) {
        return fmt::format("it would cut through the quantization groups of {} in '{}'", parameter.groupSize,
                           parameter.name);
    }
    return {};
}

std::string tensorCause(const LoadedModel& loaded, const AttentionShape& attention, int64_t degree) {
    if (attention.heads % degree != 0) {
        return fmt::format("the model's {} are not divisible by it", countOf(attention.heads, "attention head"));
    }
    if (attention.keyValueHeads % degree != 0 && degree % attention.keyValueHeads != 0) {
        return fmt::format("the model's {} can be neither divided among the ranks nor copied evenly",
                           countOf(attention.keyValueHeads, "key-value head"));
    }
    for (const LoadedParameter& parameter : loaded.parameters) {
        if (std::string cause = widthObstacle(parameter, degree); !cause.empty()) {
            return cause;
        }
    }
    return {};
}

template <typename Obstacle>
std::vector<int64_t> degreesWithout(const Obstacle& obstacle) {
    constexpr int64_t largestListed = 64;
    std::vector<int64_t> degrees;
    for (int64_t degree = 1; degree <= largestListed; ++degree) {
        if (obstacle(degree).empty()) {
            degrees.push_back(degree);
        }
    }
    return degrees;
}

bool comesBeforeLayers(const LoadedParameter& parameter) {
    if (parameter.isLanguageHead || parameter.role == Role::Head) {
        return false;
    }
    return parameter.role == Role::Embedding ||
           std::ranges::any_of(
               std::array{"emb", "wte.", "wpe.", "vision", "visual", "audio", "projector", "project_in", "feature_"},
               [&](const char* word) { return contains(parameter.name, word); });
}

} // namespace

void assignSplits(LoadedModel& loaded) {
    for (LoadedParameter& parameter : loaded.parameters) {
        parameter.split = splitOf(parameter);
    }
}

std::string tensorObstacle(const LoadedModel& loaded, const AttentionShape& attention, int64_t degree) {
    if (degree == 1) {
        return {};
    }
    if (attention.heads == 0 || attention.keyValueHeads == 0) {
        return "Tensor parallelism cannot be planned, since nothing states the model's attention heads.";
    }
    if (std::ranges::count(loaded.parameters, Split::Inputs, &LoadedParameter::split) == 0) {
        return "Tensor parallelism cannot be planned, since Weightscope does not know how the model's layers divide.";
    }
    const std::string cause = tensorCause(loaded, attention, degree);
    return cause.empty() ? "" : fmt::format("A tensor-parallel degree of {} cannot work, since {}.", degree, cause);
}

std::string pipelineObstacle(const LoadedModel& loaded, int64_t degree) {
    if (degree == 1) {
        return {};
    }
    if (loaded.stacks.size() != 1) {
        return fmt::format("A pipeline is planned only for one stack of layers, and the model has {}.",
                           loaded.stacks.empty() ? "none" : formatCount(std::ssize(loaded.stacks)));
    }
    const int64_t layers = loaded.stacks.begin()->second;
    if (std::ranges::any_of(loaded.parameters, [&](const LoadedParameter& each) { return each.layer >= layers; })) {
        return "A pipeline cannot be planned, since some of the model's layers are missing.";
    }
    return layers % degree == 0
               ? ""
               : fmt::format("A pipeline-parallel degree of {} cannot work, since the model's {} not divisible by it.",
                             degree, countOf(layers, "layer") + (layers == 1 ? " is" : " are"));
}

std::vector<int64_t> workingTensorDegrees(const LoadedModel& loaded, const AttentionShape& attention) {
    return degreesWithout([&](int64_t degree) { return tensorObstacle(loaded, attention, degree); });
}

std::vector<int64_t> workingPipelineDegrees(const LoadedModel& loaded) {
    return degreesWithout([&](int64_t degree) { return pipelineObstacle(loaded, degree); });
}

int64_t keyValueHeadsOfRank(const AttentionShape& attention, int64_t degree) {
    return ceilDiv(attention.keyValueHeads, degree);
}

LoadedParameter shardOf(LoadedParameter parameter, const AttentionShape& attention, int64_t degree) {
    if (degree == 1 || parameter.split == Split::Replicated || parameter.split == Split::Unknown ||
        parameter.elements() == 0) {
        return parameter;
    }
    int64_t kept = 1;
    int64_t of = degree;
    if (parameter.split == Split::KeyValueHeads) {
        kept = keyValueHeadsOfRank(attention, degree);
        of = attention.keyValueHeads;
    } else if (parameter.split == Split::FusedHeads) {
        kept = checkedAdd(attention.heads / degree, checkedMul(2, keyValueHeadsOfRank(attention, degree)));
        of = checkedAdd(attention.heads, checkedMul(2, attention.keyValueHeads));
    }
    int64_t& width = parameter.shape[dividedDimension(parameter)];
    const int64_t whole = std::exchange(width, ceilDiv(checkedMul(width, kept), of));
    parameter.bytes = ceilDiv(checkedMul(parameter.bytes, width), whole);
    return parameter;
}

int64_t stageOf(const LoadedParameter& parameter, const LoadedModel& loaded, int64_t degree) {
    if (degree > 1 && parameter.layer) {
        return *parameter.layer / (loaded.stacks.begin()->second / degree);
    }
    return comesBeforeLayers(parameter) ? 0 : degree - 1;
}

std::vector<std::string> shardingNotes(const LoadedModel& loaded, const AttentionShape& attention, int64_t degree) {
    std::vector<std::string> notes;
    if (degree == 1) {
        return notes;
    }
    if (attention.keyValueHeads < degree) {
        notes.push_back(fmt::format("With {} for {} ranks, each is copied to {} of them, and its cache too.",
                                    countOf(attention.keyValueHeads, "key-value head"), degree,
                                    degree / attention.keyValueHeads));
    }
    std::set<std::string> modules;
    int64_t bytes = 0;
    for (const LoadedParameter& parameter : loaded.parameters) {
        if (parameter.split == Split::Unknown) {
            modules.emplace(lastPart(parameter.role == Role::Other ? parameter.name : moduleOf(parameter.name)));
            bytes = checkedAdd(bytes, parameter.bytes);
        }
    }
    if (!modules.empty()) {
        notes.push_back(fmt::format("No rule divides {}, so their {} count in full on each rank.",
                                    listSome({modules.begin(), modules.end()}), formatBytes(bytes)));
    }
    return notes;
}

} // namespace ws
