#include "edit/prune/by_score.h"

#include "base/scratch.h"
#include "compute/cpu/kernels.h"
#include "edit/prune/pruner.h"
#include "tensor/layout.h"

namespace ws {
namespace {

/// The score's bits above the input's index, so that no two of an output are equal. NaN ranks last.
using Rank = uint64_t;

struct Scorer {
    Reader reader;
    ScoreRule rule;
    std::shared_ptr<const std::vector<float>> norms;

    int64_t inputs() const { return std::ssize(*norms); }
    int64_t outputs() const { return rule.matrix->elements() / inputs(); }

    Rank rankOf(float value, int64_t input) const {
        const float score = value * (*norms)[static_cast<size_t>(input)];
        return Rank{bitsOfFloat(score) & floatMagnitudeMask} << 32 | static_cast<Rank>(input);
    }

    void read(Range range, float* out) const { cpu::readFloats(reader, rule.matrix->dtype(), range, out); }

    /// The least rank that stays in the group that starts at input `first`, whose values lie `stride` apart.
    Rank leastKept(const float* values, int64_t stride, int64_t first, Rank* ranks) const {
        if (rule.pruned == rule.group) {
            return UINT64_MAX;
        }
        for (int64_t index = 0; index < rule.group; ++index) {
            ranks[index] = rankOf(values[index * stride], first + index);
        }
        std::nth_element(ranks, ranks + rule.pruned, ranks + rule.group);
        return ranks[rule.pruned];
    }

    /// For groups that lie close together: whole ones are read around the range.
    void keepWithinBlocks(Range range, uint8_t* out) const {
        const int64_t stride = rule.isTransposed ? outputs() : 1;
        const int64_t block = rule.group * stride;
        const int64_t start = range.first / block * block;
        const Range whole{start, ceilDiv(range.end(), block) * block - start};
        const Scratch values(whole.count * int64_t{sizeof(float)});
        const Scratch mask(whole.count);
        const Scratch ranks(rule.group * int64_t{sizeof(Rank)});
        read(whole, values.data<float>());
        for (int64_t group = 0; group < whole.count / rule.group; ++group) {
            const int64_t offset = group / stride * block + group % stride;
            const int64_t first = (start + offset) / stride % inputs();
            const float* own = values.data<float>() + offset;
            const Rank least = leastKept(own, stride, first, ranks.data<Rank>());
            for (int64_t index = 0; index < rule.group; ++index) {
                mask.data<uint8_t>()[offset + index * stride] =
                    rankOf(own[index * stride], first + index) >= least ? 1 : 0;
            }
        }
        std::copy_n(mask.data<uint8_t>() + range.first - start, range.count, out);
    }

    /// The least rank that stays in each whole column.
    std::vector<Rank> columnBounds(const Job& job) const {
        constexpr int64_t stripWidth = 256;
        std::vector<Rank> bounds(static_cast<size_t>(outputs()));
        job.forEach(ceilDiv(outputs(), stripWidth), [&](int64_t strip) {
            const int64_t width = std::min(stripWidth, outputs() - strip * stripWidth);
            const Scratch values(inputs() * width * int64_t{sizeof(float)});
            const Scratch ranks(inputs() * int64_t{sizeof(Rank)});
            for (int64_t input = 0; input < inputs(); ++input) {
                read({input * outputs() + strip * stripWidth, width}, values.data<float>() + input * width);
            }
            for (int64_t column = 0; column < width; ++column) {
                bounds[static_cast<size_t>(strip * stripWidth + column)] =
                    leastKept(values.data<float>() + column, width, 0, ranks.data<Rank>());
            }
        });
        return bounds;
    }

    void keepAbove(const std::vector<Rank>& bounds, Range range, uint8_t* out) const {
        const Scratch values(range.count * int64_t{sizeof(float)});
        read(range, values.data<float>());
        for (int64_t index = 0, columns = outputs(); index < range.count; ++index) {
            const int64_t at = range.first + index;
            out[index] =
                rankOf(values.data<float>()[index], at / columns) >= bounds[static_cast<size_t>(at % columns)] ? 1 : 0;
        }
    }
};

using KeepMask = std::function<void(Range, uint8_t*)>;

KeepMask maskOfMatrix(const Job& job, const Scorer& scorer) {
    const ScoreRule& rule = scorer.rule;
    if (!rule.isTransposed || rule.group < scorer.inputs()) {
        return std::bind_front(&Scorer::keepWithinBlocks, scorer);
    }
    return [scorer, bounds = std::make_shared<const std::vector<Rank>>(scorer.columnBounds(job))](
               Range range, uint8_t* out) { scorer.keepAbove(*bounds, range, out); };
}

} // namespace

Reader prunedByScore(Job& job, const ScoreRule& rule, const std::shared_ptr<const std::vector<float>>& norms,
                     const Reader& source, DType dtype) {
    const Shape sides(rule.matrix->shape().end() - 2, rule.matrix->shape().end());
    const int64_t elements = elementCount(sides);
    const int64_t inputs = sides[rule.isTransposed ? 0 : 1];
    std::vector<KeepMask> masks;
    for (int64_t slice = 0; slice < rule.matrix->elements() / elements; ++slice) {
        ScoreRule own = rule;
        own.matrix = sliced(rule.matrix, slice * elements, sides);
        const auto first = norms->begin() + slice * inputs;
        masks.push_back(maskOfMatrix(
            job, {own.matrix->prepare(job), own, std::make_shared<const std::vector<float>>(first, first + inputs)}));
    }
    return maskedReader(source, dtype, [masks = std::move(masks), elements](Range range, uint8_t* out) {
        for (int64_t at = range.first; at < range.end(); at += elements - at % elements) {
            masks[static_cast<size_t>(at / elements)](
                {at % elements, std::min(elements - at % elements, range.end() - at)}, out + (at - range.first));
        }
    });
}

} // namespace ws
