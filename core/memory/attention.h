#pragma once

// What a model keeps while it generates, as its family's description has it.

#include "architecture/architecture.h"
#include "memory/loaded_model.h"
#include "memory/request.h"

namespace ws {

/// In values, for one sequence.
struct LayerCache {
    int64_t heads = 0; ///< 0 in a layer that does not attend, or that reads another's cache
    int64_t keySize = 0;
    int64_t valueSize = 0;
    int64_t window = 0; ///< The most tokens that it keeps. 0 for all.
    int64_t convolutionState = 0;
    int64_t recurrentState = 0;
};

struct AttentionShape {
    enum class Cache : uint8_t { Known, None, Unknown };

    Cache cache = Cache::Unknown;
    std::string reason{}; ///< Why it is none or unknown, following "since"

    // These are 0 where nothing states them.
    int64_t heads = 0;
    int64_t keyValueHeads = 0;
    int64_t ownContext = 0;

    // The rest describe a known cache.
    std::vector<LayerCache> layers{};
    DType computeType = DType::F32; ///< Of a convolution's state
    bool attendsToEncoder = false;
    int64_t encoderTokens = 0; ///< 0 where the input has any length
    std::vector<std::string> notes{};
};

/// The language model's also within towers that have no description, since they add nothing to its cache.
std::optional<Architecture> languageArchitectureOf(const Model& model);

AttentionShape attentionOf(const Model& model, const LoadedModel& loaded);

/// The part of a known cache that one rank holds.
struct CacheShare {
    CacheType type;
    int64_t batch = 1;
    int64_t tensorDegree = 1;
    int64_t firstLayer = 0;
    int64_t layers = 0;
};

int64_t cacheBytes(const AttentionShape& attention, const CacheShare& share, int64_t context);

} // namespace ws
