#include "edit/pad/pad_report.h"

#include "base/scratch.h"
#include "edit/pad/padded_tensor.h"

#include <cmath>
#include <cstring>

namespace ws {
namespace {

struct Occurrences {
    int64_t count = 0;
};

/// Floats are compared by value, so that -0 is 0 and any NaN is NaN. The others by their bytes, since a double does not
/// hold every integer, nor a complex number.
int64_t countInChunk(const Reader& reader, DType dtype, Range range, const std::string& element) {
    const ElementType& type = elementType(dtype);
    if (isFloat(dtype)) {
        double wanted = 0;
        type.toDoubles(reinterpret_cast<const std::byte*>(element.data()), 1, &wanted);
        const Scratch memory(range.count * int64_t{sizeof(double)});
        auto* values = memory.data<double>();
        readDoubles(reader, dtype, range, values);
        return std::isnan(wanted) ? std::count_if(values, values + range.count, [](double v) { return std::isnan(v); })
                                  : std::count(values, values + range.count, wanted);
    }
    const Scratch memory(range.count * type.bytes);
    reader.values(range, memory.data());
    int64_t count = 0;
    for (int64_t index = 0; index < range.count; ++index) {
        count += std::memcmp(memory.data() + index * type.bytes, element.data(), element.size()) == 0 ? 1 : 0;
    }
    return count;
}

int64_t occurrencesOf(Job& job, const Tensor& tensor, double value) {
    const auto scan = [&] {
        const Reader reader = tensor.prepare(job);
        const std::string element = readAll(job, *constantFiller(tensor.dtype(), value));
        std::atomic<int64_t> count = 0;
        job.forEach(chunkCount(tensor.elements()), [&](int64_t chunk) {
            count += countInChunk(reader, tensor.dtype(), chunkRange(tensor.elements(), chunk), element);
        });
        return Occurrences{count};
    };
    return job.cache().get(makeKey("occurrences", tensor.key(), value), scan)->count;
}

std::vector<std::string> warnOfOccurrences(Job& job, const std::vector<std::pair<std::string, TensorPtr>>& data,
                                           double value) {
    int64_t total = 0;
    std::vector<std::string> holders;
    for (const auto& [name, tensor] : data) {
        if (const int64_t count = occurrencesOf(job, *tensor, value); count > 0) {
            total += count;
            holders.push_back(fmt::format("{} ({})", name, formatCount(count)));
        }
    }
    if (total == 0) {
        return {};
    }
    return {fmt::format("The pad value {} already occurs {} in the data, so padding cannot be told from data in {}.",
                        value, countOf(total, "time"), listSome(holders))};
}

} // namespace

int64_t unpackedLength(const Weight& weight, size_t dimension) {
    return weight.values->shape()[weight.packing && weight.conv1d ? 1 - dimension : dimension];
}

void PadReport::padded(const Weight& weight, const TensorPtr& before, bool withValue) {
    padded_.push_back(weight.name);
    if (!counted_.insert(weight.values->key()).second) {
        return;
    }
    addedBytes_ = checkedAdd(addedBytes_, weight.values->bytes() - before->bytes());
    if (withValue) {
        data_.emplace_back(weight.name, before);
    }
}

void PadReport::checkFit(const Weight& weight, size_t dimension) {
    const size_t rank = weight.values->shape().size();
    const auto check = [&](int64_t divisor, size_t along, std::vector<std::string>& misses) {
        if (const int64_t length = unpackedLength(weight, along); divisor > 0 && length % divisor != 0) {
            misses.push_back(fmt::format("{} ({})", weight.name, formatCount(length)));
        }
    };
    // Blocks run along a layer's inputs, and vectors are not quantized.
    if (rank >= 2) {
        check(step_.blockSize, weight.conv1d ? 0 : rank - 1, missBlock_);
    }
    check(step_.tensorParallel, dimension, missDegree_);
}

void PadReport::noteFit(int64_t divisor, const std::vector<std::string>& misses, std::string_view what) {
    if (divisor > 0) {
        draft_.notes.push_back(misses.empty() ? fmt::format("No tensor misses {} {}.", what, divisor)
                                              : fmt::format("{} {} {} {}: {}.", countOf(std::ssize(misses), "tensor"),
                                                            misses.size() == 1 ? "misses" : "miss", what, divisor,
                                                            listSome(misses)));
    }
}

void PadReport::finish() {
    if (!padded_.empty()) {
        draft_.notes.push_back(
            fmt::format("Padding adds {} to {}.", formatBytes(addedBytes_), countOf(std::ssize(counted_), "tensor")));
    }
    for (const auto& [reason, names] : leftAlone_) {
        draft_.notes.push_back(fmt::format("Left alone, since they {}: {}.", reason, listSome(names)));
    }
    noteFit(step_.blockSize, missBlock_, "the block size");
    noteFit(step_.tensorParallel, missDegree_, "the tensor-parallel degree");
    if (!data_.empty()) {
        draft_.checks.emplace_back([data = std::move(data_), value = step_.constant()](Job& job) {
            return warnOfOccurrences(job, data, value);
        });
    }
}

} // namespace ws
