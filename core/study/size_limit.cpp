#include "study/size_limit.h"

#include "base/typed_values.h"
#include "memory/memory_plan.h"
#include "model/counts.h"

namespace ws {
namespace {

/// As the planner judges a fit: the rest is for the runtime and its activations.
constexpr double usableMemoryShare = 0.9;
constexpr double mostSizeBytes = 1e18;

} // namespace

SizeLimit SizeLimit::parseSize(std::string_view text) {
    const size_t percent = text.find('%');
    if (percent != std::string_view::npos && text.find_first_not_of(' ', percent + 1) == std::string_view::npos) {
        if (const double share = parseNumber(text.substr(0, percent)).value_or(0) / 100; share > 0) {
            return {Kind::ShareOfSource, share};
        }
    }
    const int64_t bytes = parseBytes(text).value_or(0);
    if (bytes <= 0) {
        fail<UsageError>("'{}' is not a size; write one such as 700MB, 7.5 GiB or 30%.", text);
    }
    return {Kind::Bytes, static_cast<double>(bytes)};
}

SizeLimit SizeLimit::parseBits(std::string_view text) {
    const double bits = parseNumber(text).value_or(0);
    if (const bool isInRange = bits > 0 && bits <= 32; !isInRange) {
        fail<UsageError>("'{}' is not a number of bits for each weight; write one such as 4.25.", text);
    }
    return {Kind::Bits, bits};
}

SizeLimit SizeLimit::parseMemory(std::string_view text, std::optional<int64_t> context) {
    const int64_t bytes = parseBytes(text, int64_t{1} << 30, Kilo::Binary).value_or(0);
    if (bytes <= 0) {
        fail<UsageError>("'{}' is not a size of memory; write one such as 12GB.", text);
    }
    return {Kind::Memory, static_cast<double>(bytes), context};
}

int64_t SizeLimit::bytesFor(const Model& source, const ModelPtr& edited, int64_t otherBytes) const {
    double bytes = value;
    if (kind == Kind::ShareOfSource) {
        bytes *= static_cast<double>(weightFileBytes(source));
    } else if (kind == Kind::Bits) {
        bytes = value / 8 * static_cast<double>(countParameters(*edited).total) + static_cast<double>(otherBytes);
    } else if (kind == Kind::Memory) {
        const MemoryPlan plan = planMemory({edited}, {.context = context, .cacheType = requireCacheType("f16")});
        if (plan.attention.cache == AttentionShape::Cache::Unknown) {
            fail("The size of this model's cache is not known, since {}; give the export's size instead.",
                 plan.attention.reason);
        }
        bytes = usableMemoryShare * value - static_cast<double>(plan.wholeCacheBytes);
        if (bytes <= 0) {
            fail("The cache of {} takes {}, which leaves no room for the weights; choose a shorter context.",
                 countOf(plan.context, "token"), formatBytes(plan.wholeCacheBytes));
        }
    }
    return static_cast<int64_t>(std::min(bytes, mostSizeBytes));
}

} // namespace ws
