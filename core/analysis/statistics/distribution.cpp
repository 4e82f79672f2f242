#include "analysis/statistics/distribution.h"

#include "compute/backend.h"
#include "compute/cpu/kernels.h"
#include "compute/cpu/tasks.h"

#include <mutex>
#include <numeric>

namespace ws {
namespace {

constexpr size_t codeCount = histogramBins;

// A table is cleared and merged once for this many chunks, which also keeps its counters within 32 bits.
constexpr int64_t chunksPerTable = histogramTaskElements / chunkElements;

/// The top 16 bits of `value` as a float32 rounded toward zero.
uint32_t wideCode(double value) {
    const auto rounded = static_cast<float>(value);
    return (bitsOfFloat(rounded) - (std::abs(rounded) > std::abs(value) ? 1 : 0)) >> 16;
}

void countChunk(const Reader& reader, DType dtype, Range range, uint32_t* table) {
    const Scratch scratch(range.count * std::max<int64_t>(bytesOf(dtype), sizeof(double)));
    const auto tally = [&](const auto* items, const auto& codeOf) {
        for (int64_t index = 0; index < range.count; ++index) {
            ++table[codeOf(items[index])];
        }
    };
    if (bytesOf(dtype) > 2 && dtype != DType::F32) {
        readDoubles(reader, dtype, range, scratch.data<double>());
        tally(scratch.data<double>(), wideCode);
        return;
    }
    reader.values(range, scratch.data());
    if (dtype == DType::F32) {
        tally(scratch.data<uint32_t>(), [](uint32_t bits) { return bits >> 16; });
    } else if (bytesOf(dtype) == 2) {
        tally(scratch.data<uint16_t>(), std::identity());
    } else {
        tally(scratch.data<uint8_t>(), std::identity());
    }
}

/// All of a table's chunks in one task.
void countAsTask(const Backend& backend, const Reader& reader, DType dtype, Range range, uint32_t* table) {
    const Scratch values(range.count * bytesOf(dtype));
    for (int64_t chunk = 0; chunk < chunkCount(range.count); ++chunk) {
        const Range part = chunkRange(range.count, chunk);
        reader.values({range.first + part.first, part.count}, values.data() + part.first * bytesOf(dtype));
    }
    WsTask task{};
    task.kernel = WsHistogram;
    task.type = valueTypeOf(dtype);
    task.count = range.count;
    task.values = values.data();
    task.codes = reinterpret_cast<uint8_t*>(table);
    backend.run(task);
    // Thresholds are looked up in these counts, and they outlive the job in the cache.
    if (std::accumulate(table, table + codeCount, int64_t{0}) != range.count) {
        fail("The GPU miscounted a tensor's values; choose the CPU as the device.");
    }
}

int64_t countMasked(const Reader& reader, Range range) {
    if (!reader.mask) {
        return 0;
    }
    const Scratch mask(range.count);
    reader.mask(range, mask.data<uint8_t>());
    return std::count(mask.data<uint8_t>(), mask.data<uint8_t>() + range.count, 0);
}

Distribution count(Job& job, const Tensor& tensor, const Backend& backend) {
    const Reader reader = tensor.prepare(job);
    const ElementType& type = elementType(tensor.dtype());
    const int64_t chunks = chunkCount(tensor.elements());
    const int64_t perTable = std::clamp<int64_t>(chunks / job.threads(), 1, chunksPerTable);
    Distribution distribution;
    std::vector<int64_t> totals(codeCount);
    std::mutex mutex;
    // Counting is bound by reading, so only a GPU that was asked for by name gets it.
    const bool isOnGpu = backend.request().starts_with("cuda");
    job.forEach(ceilDiv(chunks, perTable), [&](int64_t group) {
        const Scratch scratch(codeCount * sizeof(uint32_t));
        auto* table = scratch.data<uint32_t>();
        const int64_t first = group * perTable * chunkElements;
        const bool isTask = isOnGpu && (type.bytes == 2 || type.id == DType::F32);
        if (isTask) {
            countAsTask(backend, reader, type.id,
                        {first, std::min(perTable * chunkElements, tensor.elements() - first)}, table);
        } else {
            std::fill_n(table, codeCount, 0);
        }
        int64_t masked = 0;
        for (int64_t chunk = group * perTable; chunk < std::min(chunks, (group + 1) * perTable); ++chunk) {
            if (!isTask) {
                countChunk(reader, type.id, chunkRange(tensor.elements(), chunk), table);
            }
            masked += countMasked(reader, chunkRange(tensor.elements(), chunk));
        }
        const std::lock_guard lock(mutex);
        std::transform(totals.begin(), totals.end(), table, totals.begin(), std::plus());
        distribution.masked += masked;
    });
    totals[0] -= distribution.masked; // A masked entry reads as +0, whose code is 0.

    distribution.exact = type.bytes <= 2;
    distribution.isBfloat16 = type.id == DType::BF16;
    for (size_t code = 0; code < codeCount; ++code) {
        if (totals[code] > 0) {
            const auto bits = static_cast<uint16_t>(code);
            float value = bfloat16ToFloat(bits);
            if (distribution.exact) {
                type.toFloats(reinterpret_cast<const std::byte*>(&bits), 1, &value);
            }
            distribution.bins.push_back({value, totals[code]});
        }
    }
    distribution.bins.shrink_to_fit();
    return distribution;
}

MagnitudeCounts scanBucket(Job& job, const Tensor& tensor, uint32_t bucket) {
    const Reader reader = tensor.prepare(job);
    const double low = floatFromBits(bucket << 16);
    const double high = floatFromBits((bucket + 1) << 16);
    MagnitudeCounts found;
    size_t mergedSize = 0;
    std::mutex mutex;
    job.forEach(chunkCount(tensor.elements()), [&](int64_t chunk) {
        MagnitudeCounts local;
        // Most values are outside, on either side at random: one test for both keeps the branch predictable.
        forEachMagnitude(reader, tensor.dtype(), chunkRange(tensor.elements(), chunk), [&](int64_t, double magnitude) {
            if (static_cast<int>(magnitude >= low) + static_cast<int>(magnitude < high) == 2) {
                local.counts.emplace_back(magnitude, 1);
            }
        });
        local.sortAndMerge();
        const std::lock_guard lock(mutex);
        found.counts.insert(found.counts.end(), local.counts.begin(), local.counts.end());
        if (found.counts.size() > 2 * std::max(mergedSize, codeCount)) {
            found.sortAndMerge();
            mergedSize = found.counts.size();
        }
    });
    found.sortAndMerge();
    found.counts.shrink_to_fit();
    return found;
}

} // namespace

std::shared_ptr<const Distribution> distributionOf(Job& job, const Tensor& tensor, const BackendPtr& backend) {
    return job.cache().get(makeKey("distribution", tensor.key()), [&] { return count(job, tensor, *backend); });
}

uint32_t magnitudeBucket(double magnitude) {
    return wideCode(magnitude) % magnitudeBuckets;
}

void MagnitudeCounts::sortAndMerge() {
    std::ranges::sort(counts, {}, &std::pair<double, int64_t>::first);
    size_t distinct = 0;
    for (const auto& entry : counts) {
        if (distinct > 0 && counts[distinct - 1].first == entry.first) {
            counts[distinct - 1].second += entry.second;
        } else {
            counts[distinct++] = entry;
        }
    }
    counts.resize(distinct);
}

std::shared_ptr<const MagnitudeCounts> magnitudesInBucket(Job& job, const Tensor& tensor, uint32_t bucket) {
    const auto distribution = distributionOf(job, tensor);
    MagnitudeCounts found;
    for (const Distribution::Bin& bin : distribution->bins) {
        if (magnitudeBucket(std::abs(bin.value)) == bucket) {
            found.counts.emplace_back(std::abs(bin.value), bin.count);
        }
    }
    if (!distribution->exact && !found.counts.empty()) {
        return job.cache().get(makeKey("bucket", tensor.key(), bucket),
                               [&] { return scanBucket(job, tensor, bucket); });
    }
    found.sortAndMerge();
    return std::make_shared<const MagnitudeCounts>(std::move(found));
}

} // namespace ws
