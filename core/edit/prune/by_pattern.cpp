#include "edit/prune/pruner.h"

#include "base/scratch.h"

#include <cmath>

namespace ws {
namespace {

/// A block is `group` runs of `run` entries, and the entries at one place in each run compete.
struct PatternReader {
    Reader reader;
    DType dtype;
    int64_t run;
    int64_t kept;
    int64_t group;

    /// What is masked already goes first, and NaN last.
    void readScores(Range range, double* scores) const {
        const Scratch mask(range.count);
        readDoubles(reader, dtype, range, scores);
        readMask(reader, range, mask.data<uint8_t>());
        for (int64_t index = 0; index < range.count; ++index) {
            const double magnitude = std::isnan(scores[index]) ? HUGE_VAL : std::abs(scores[index]);
            scores[index] = mask.data<uint8_t>()[index] != 0 ? magnitude : -1;
        }
    }

    /// Of equal rivals, those at lower indices go first.
    uint8_t survives(const double* rivals, int64_t stride, int64_t own) const {
        const double score = rivals[own * stride];
        int64_t beaten = 0;
        for (int64_t rival = 0; rival < own; ++rival) {
            beaten += rivals[rival * stride] <= score ? 1 : 0;
        }
        for (int64_t rival = own + 1; rival < group; ++rival) {
            beaten += rivals[rival * stride] < score ? 1 : 0;
        }
        return beaten >= group - kept ? 1 : 0;
    }

    void keepByWholeBlocks(Range range, uint8_t* out) const {
        const int64_t block = group * run;
        const int64_t first = range.first / block * block;
        const Range whole{first, ceilDiv(range.end(), block) * block - first};
        const Scratch scores(whole.count * int64_t{sizeof(double)});
        const Scratch mask(whole.count);
        readScores(whole, scores.data<double>());
        uint8_t* next = mask.data<uint8_t>();
        for (int64_t start = 0; start < whole.count; start += block) {
            for (int64_t own = 0; own < group; ++own) {
                for (int64_t place = 0; place < run; ++place) {
                    *next++ = survives(scores.data<double>() + start + place, run, own);
                }
            }
        }
        std::copy_n(mask.data<uint8_t>() + range.first - first, range.count, out);
    }

    /// For blocks too large to hold.
    void keepByPieces(Range range, uint8_t* out) const {
        for (int64_t at = range.first; at < range.end();) {
            const int64_t count = std::min({run - at % run, range.end() - at, chunkElements / group});
            const int64_t own = at / run % group;
            const Scratch scores(group * count * int64_t{sizeof(double)});
            for (int64_t rival = 0; rival < group; ++rival) {
                readScores({at + (rival - own) * run, count}, scores.data<double>() + rival * count);
            }
            for (int64_t place = 0; place < count; ++place, ++at) {
                out[at - range.first] = survives(scores.data<double>() + place, count, own);
            }
        }
    }

    void operator()(Range range, uint8_t* out) const {
        group* run <= chunkElements ? keepByWholeBlocks(range, out) : keepByPieces(range, out);
    }
};

class PatternPruner final : public Pruner {
public:
    PatternPruner(TensorPtr tensor, size_t dimension, int64_t kept, int64_t group)
        : Pruner(makeKey("pattern", tensor->key(), dimension, kept, group)), tensor_(std::move(tensor)),
          run_(rowMajorStrides(tensor_->shape())[dimension]), kept_(kept), group_(group) {}

    Reader apply(Job& job, const Reader& source, DType dtype) const override {
        return maskedReader(source, dtype, PatternReader{tensor_->prepare(job), tensor_->dtype(), run_, kept_, group_});
    }

    /// As if neighbours were unrelated: an entry stays if fewer than `kept_` of its rivals are larger.
    void thin(Job& /*job*/, Magnitudes& magnitudes) const override {
        const auto all = static_cast<double>(tensor_->elements());
        double above = magnitudes.count();
        for (Magnitudes::Bin& bin : magnitudes.bins) {
            const double larger = std::clamp((above - bin.count / 2) / all, 0.0, 1 - 1e-9);
            above -= bin.count;
            double chance = std::pow(1 - larger, static_cast<double>(group_ - 1));
            double stays = 0;
            for (int64_t rivals = 0; rivals < kept_; ++rivals) {
                stays += chance;
                chance *=
                    larger / (1 - larger) * static_cast<double>(group_ - 1 - rivals) / static_cast<double>(rivals + 1);
            }
            bin.count *= stays;
        }
    }

private:
    TensorPtr tensor_;
    int64_t run_;
    int64_t kept_;
    int64_t group_;
};

} // namespace

PrunerPtr patternPruner(TensorPtr tensor, size_t dimension, int64_t kept, int64_t group) {
    return std::make_shared<PatternPruner>(std::move(tensor), dimension, kept, group);
}

} // namespace ws
