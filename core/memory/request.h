#pragma once

// What a memory plan is asked, and the tables that its choices come from.

#include "tensor/dtype.h"

#include <optional>
#include <string>
#include <vector>

namespace ws {

struct CacheType {
    std::string_view name;
    int64_t blockValues;
    int64_t blockBytes;
};

struct Optimizer {
    enum class State : uint8_t {
        LikeParameter, ///< In the type of the values that it updates
        Blockwise8Bit,
        Factored, ///< One float32 for each row and each column
    };

    std::string_view name;
    std::string_view label;
    int64_t moments;
    State state = State::LikeParameter;
};

struct Precision {
    std::string_view name;
    std::string_view label;
    int64_t weightBytes; ///< 0 leaves the weights as they are
    bool keepsMasterCopy = false;
    bool autocasts = false; ///< Linear layers and attention compute in 16 bits
};

/// What the data-parallel ranks divide among them.
struct Sharding {
    std::string_view name;
    std::string_view label;
    int zeroStage; ///< From 1 the optimizer's state, from 2 the gradients too, and at 3 the weights
};

/// The first optimizer, precision and sharding are the defaults.
std::span<const CacheType> cacheTypes();
std::span<const Optimizer> optimizers();
std::span<const Precision> precisions();
std::span<const Sharding> shardings();

/// An unknown name is a UsageError that lists the known ones.
const CacheType& requireCacheType(std::string_view name);
const Optimizer& requireOptimizer(std::string_view name);
const Precision& requirePrecision(std::string_view name);
const Sharding& requireSharding(std::string_view name);

struct LoraRequest {
    int64_t rank = 8;
    /// Ends of module names, or "all-linear" alone. Empty for PEFT's default.
    std::vector<std::string> targets{};
};

/// "q_proj, v_proj" as a list.
std::vector<std::string> parseLoraTargets(std::string_view text);

struct TrainingRequest {
    Optimizer optimizer = optimizers().front();
    Precision precision = precisions().front();
    std::optional<LoraRequest> lora{};
    bool checkpoints = false;             ///< Each layer saves only its input, and is computed again
    std::optional<bool> attendsEagerly{}; ///< By default only where transformers has no fused attention for the family
    int64_t dataDegree = 1;
    Sharding sharding = shardings().front();
};

inline constexpr int64_t largestDegree = 4096;

struct MemoryRequest {
    std::optional<int64_t> context{}; ///< By default the model's own
    int64_t batch = 1;
    std::optional<CacheType> cacheType{}; ///< By default the type that the model computes in
    std::optional<DType> weightType{};    ///< What loading casts the unquantized weights to
    int64_t tensorDegree = 1;
    int64_t pipelineDegree = 1;
    std::optional<TrainingRequest> training{};

    int64_t dataDegree() const { return training ? training->dataDegree : 1; }
    /// Throws a UsageError for what is wrong with any model.
    void validate() const;
};

} // namespace ws
