#pragma once

// The memory that running or training a model takes on each rank. It reads no values.

#include "memory/activations.h"
#include "memory/new_lora.h"

namespace ws {

struct MemoryUse {
    int64_t weights = 0;
    int64_t cache = 0;
    int64_t gradients = 0;
    int64_t optimizer = 0; ///< With the master copy of mixed precision
    int64_t activations = 0;
    int64_t gathered = 0; ///< The sharded weights that are whole while they compute, and their gradients

    int64_t total() const;
};

/// One row of the table of a `MemoryUse`'s parts.
struct MemoryPart {
    const char* key;
    const char* label;
    int64_t MemoryUse::* bytes;
};

inline constexpr std::array memoryParts{MemoryPart{"weights", "Weights", &MemoryUse::weights},
                                        MemoryPart{"cache", "Key-value cache", &MemoryUse::cache},
                                        MemoryPart{"gradients", "Gradients", &MemoryUse::gradients},
                                        MemoryPart{"optimizer", "Optimizer state", &MemoryUse::optimizer},
                                        MemoryPart{"activations", "Activations", &MemoryUse::activations},
                                        MemoryPart{"gathered", "Gathered layers", &MemoryUse::gathered}};

struct PipelineStage {
    int64_t firstLayer = 0;
    int64_t layers = 0; ///< 0 unless the model has one stack
    MemoryUse rank{};   ///< Of the fullest of its tensor-parallel ranks

    /// "0–9"
    std::string layerRange() const;
};

struct MemorySubject {
    ModelPtr model;
    ModelPtr base{};         ///< Of an adapter
    bool isExported = false; ///< The model is a recipe's result, and has the sizes that its export would
};

struct MemoryPlan {
    MemoryRequest request;
    std::string weightTypes{}; ///< "bfloat16, nf4"
    AttentionShape attention{};
    Activations activations{}; ///< In training
    int64_t context = 0;
    CacheType cacheType{};
    /// Of a known cache, undivided. Training keeps none, so it is then in no total.
    int64_t wholeCacheBytes = 0;
    std::vector<PipelineStage> stages{};
    int64_t trainable = 0;
    std::optional<LoraCount> lora{};
    std::vector<int64_t> tensorDegrees{}; ///< Those that work
    std::vector<int64_t> pipelineDegrees{};
    /// Something that takes memory is missing from the totals, and `warnings` says what.
    bool isLowerBound = false;
    std::vector<std::string> warnings{};
    std::vector<std::string> notes{};
    std::vector<std::string> leavesOut{};

    int64_t ranks() const { return request.tensorDegree * request.pipelineDegree * request.dataDegree(); }
    int64_t ranksOfStage() const { return ranks() / request.pipelineDegree; }
    bool countsActivations() const { return !activations.stages.empty(); }
    bool growsWithContext() const { return countsCache() || (countsActivations() && activations.fixedTokens == 0); }
    bool countsCache() const { return attention.cache == AttentionShape::Cache::Known && !request.training; }
    /// Whether the part takes memory that could not be derived.
    bool isUncounted(const MemoryPart& part) const;
    const MemoryUse& fullestRank() const;
    /// With every copy that parallelism makes.
    MemoryUse allRanks() const;
    /// Of one of the stage's ranks, at another context.
    MemoryUse useAt(size_t stage, int64_t tokens) const;
    /// The part of the fullest rank's activations that the forward pass saves.
    int64_t savedActivations() const;
    /// The sentence that labels the figures as an estimate.
    std::string caveat() const;
    /// What a part is made of, in a few words. Empty for one that this plan does not have.
    std::string describe(const MemoryPart& part) const;
};

/// Fails with the reason where the degrees cannot work, or the training cannot be done.
MemoryPlan planMemory(const MemorySubject& subject, const MemoryRequest& request);

} // namespace ws
