#include "analysis/statistics/reading.h"

#include "base/scratch.h"
#include "compute/cpu/kernels.h"

#include <cmath>
#include <limits>

namespace ws {

bool fitsFloat(DType dtype) {
    return dtype == DType::F32 || bytesOf(dtype) <= 2;
}

void readSaturated(const Reader& reader, DType dtype, Range range, float* out) {
    if (fitsFloat(dtype)) {
        cpu::readFloats(reader, dtype, range, out);
        return;
    }
    const Scratch wide(range.count * int64_t{sizeof(double)});
    readDoubles(reader, dtype, range, wide.data<double>());
    std::transform(wide.data<double>(), wide.data<double>() + range.count, out, [](double value) {
        using Limits = std::numeric_limits<float>;
        const bool isOrdinary = std::isfinite(value) && value != 0;
        const double magnitude = std::clamp<double>(std::abs(value), Limits::denorm_min(), Limits::max());
        return static_cast<float>(isOrdinary ? std::copysign(magnitude, value) : value);
    });
}

void forEachTensor(Job& job, const std::vector<int64_t>& sizes, const std::function<void(size_t)>& work) {
    const auto isLarge = [&](int64_t size) { return size > 8 * chunkElements; };
    for (auto first = sizes.begin(); first != sizes.end();) {
        const auto end = isLarge(*first) ? first + 1 : std::find_if(first, sizes.end(), isLarge);
        job.forEach(end - first, [&](int64_t item) {
            work(static_cast<size_t>(first - sizes.begin() + item));
            job.advance(first[item]);
        });
        first = end;
    }
}

} // namespace ws
