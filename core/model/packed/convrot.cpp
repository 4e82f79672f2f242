#include "model/packed/convrot.h"

#include "base/scratch.h"

#include <bit>
#include <cstring>

namespace ws {
namespace {

/// The matrix is a Kronecker power of the 4 × 4 one that is -1 on its antidiagonal and 1 elsewhere, so it is applied as
/// one pass for each factor.
void rotateGroups(float* values, int64_t count, int64_t group) {
    for (int64_t stride = 1; stride < group; stride *= 4) {
        for (int64_t start = 0; start < count; start += 4 * stride) {
            for (float* at = values + start; at < values + start + stride; ++at) {
                const float a = at[0];
                const float b = at[stride];
                const float c = at[2 * stride];
                const float d = at[3 * stride];
                const float half = (a + b + c + d) / 2;
                at[0] = half - d;
                at[stride] = half - c;
                at[2 * stride] = half - b;
                at[3 * stride] = half - a;
            }
        }
    }
}

} // namespace

bool isConvrotGroup(int64_t size) {
    const auto bits = static_cast<uint64_t>(size);
    return size >= 4 && size <= chunkElements && std::has_single_bit(bits) && std::countr_zero(bits) % 2 == 0;
}

TensorPtr convrotTensor(TensorPtr values, int64_t group) {
    const Key key = makeKey("convrot", values->key(), group);
    const Shape shape = values->shape();
    return makeTensor(DType::F32, shape, key, [values = std::move(values), group](Job& job) {
        return Reader{[read = values->prepare(job).values, group](Range range, std::byte* out) {
            const int64_t skipped = range.first % group;
            const Range whole{range.first - skipped, ceilDiv(skipped + range.count, group) * group};
            const Scratch groups(whole.count * int64_t{sizeof(float)});
            read(whole, groups.data());
            rotateGroups(groups.data<float>(), whole.count, group);
            std::memcpy(out, groups.data<float>() + skipped, static_cast<size_t>(range.count) * sizeof(float));
        }};
    });
}

} // namespace ws
