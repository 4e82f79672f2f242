#include "memory/request.h"

#include "base/error.h"
#include "base/text.h"

#include <algorithm>
#include <array>

namespace ws {
namespace {

template <typename Row>
const Row& requireRow(std::span<const Row> rows, std::string_view name, const char* kind) {
    const auto found = std::ranges::find(rows, lowerCase(name), &Row::name);
    if (found == rows.end()) {
        std::vector<std::string> names(rows.size());
        std::ranges::transform(rows, names.begin(), [](const Row& row) { return std::string(row.name); });
        fail<UsageError>("There is no {} '{}'; choose one of {}.", kind, name, join(names, ", "));
    }
    return *found;
}

void requirePositive(int64_t number, const char* what) {
    if (number < 1) {
        fail<UsageError>("The {} must be at least 1, not {}.", what, number);
    }
}

} // namespace

std::span<const CacheType> cacheTypes() {
    static constexpr std::array rows{CacheType{"f32", 1, 4}, CacheType{"f16", 1, 2},    CacheType{"bf16", 1, 2},
                                     CacheType{"fp8", 1, 1}, CacheType{"q8_0", 32, 34}, CacheType{"q4_0", 32, 18}};
    return rows;
}

std::span<const Optimizer> optimizers() {
    static constexpr std::array rows{
        Optimizer{"adamw", "AdamW", 2},
        Optimizer{"adamw-8bit", "8-bit AdamW", 2, Optimizer::State::Blockwise8Bit},
        Optimizer{"adafactor", "Adafactor", 1, Optimizer::State::Factored},
        Optimizer{"sgd-momentum", "SGD with momentum", 1},
        Optimizer{"sgd", "SGD", 0},
    };
    return rows;
}

std::span<const Precision> precisions() {
    static constexpr std::array rows{
        Precision{"stored", "As stored", 0}, Precision{"mixed", "16-bit, float32 master", 2, true},
        Precision{"f32", "float32", 4}, Precision{"autocast", "16-bit autocast", 4, false, true}};
    return rows;
}

std::span<const Sharding> shardings() {
    static constexpr std::array rows{Sharding{"none", "None (DDP)", 0}, Sharding{"zero1", "ZeRO-1", 1},
                                     Sharding{"zero2", "ZeRO-2", 2}, Sharding{"zero3", "ZeRO-3 or FSDP", 3}};
    return rows;
}

const CacheType& requireCacheType(std::string_view name) {
    return requireRow(cacheTypes(), name, "cache type");
}

const Optimizer& requireOptimizer(std::string_view name) {
    return requireRow(optimizers(), name, "optimizer");
}

const Precision& requirePrecision(std::string_view name) {
    return requireRow(precisions(), name, "precision");
}

const Sharding& requireSharding(std::string_view name) {
    return requireRow(shardings(), lowerCase(name) == "fsdp" ? "zero3" : name, "sharding");
}

std::vector<std::string> parseLoraTargets(std::string_view text) {
    std::string spaced(text);
    std::ranges::replace(spaced, ' ', ',');
    std::vector<std::string> targets = split(spaced, ',');
    std::erase(targets, "");
    return targets;
}

void MemoryRequest::validate() const {
    requirePositive(context.value_or(1), "context");
    requirePositive(batch, "batch");
    requirePositive(tensorDegree, "tensor-parallel degree");
    requirePositive(pipelineDegree, "pipeline-parallel degree");
    requirePositive(dataDegree(), "data-parallel degree");
    if (std::max({tensorDegree, pipelineDegree, dataDegree()}) > largestDegree) {
        fail<UsageError>("A parallel degree can be at most {}.", formatCount(largestDegree));
    }
    if (training && training->lora) {
        requirePositive(training->lora->rank, "LoRA rank");
    }
}

} // namespace ws
