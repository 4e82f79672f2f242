#include "edit/prune/pruner.h"

#include "base/scratch.h"

namespace ws {
namespace {

/// One chunk of a mask, at a bit for each entry.
struct MaskBits {
    std::vector<uint8_t> bytes;

    size_t heapBytes() const { return bytes.capacity(); }
};

/// Apart from the jobs' cache, so that masks never push out the thresholds that they are computed from.
Cache& maskCache() {
    constexpr size_t budget = size_t{64} << 20;
    static Cache cache(budget);
    return cache;
}

MaskBits packMask(const Reader& reader, Range range) {
    MaskBits bits{std::vector<uint8_t>(static_cast<size_t>(ceilDiv(range.count, 8)))};
    const Scratch memory(std::ssize(bits.bytes) * 8);
    auto* kept = memory.data<uint8_t>();
    reader.mask(range, kept);
    std::fill(kept + range.count, kept + bits.bytes.size() * 8, 0);
    for (uint8_t& byte : bits.bytes) {
        unsigned packed = 0;
        for (unsigned bit = 0; bit < 8; ++bit) {
            packed |= unsigned{*kept++} << bit;
        }
        byte = static_cast<uint8_t>(packed);
    }
    return bits;
}

void readCachedMask(const Reader& reader, const Key& key, int64_t elements, Range range, uint8_t* out) {
    for (int64_t chunk = range.first / chunkElements; chunk * chunkElements < range.end(); ++chunk) {
        const Range whole = chunkRange(elements, chunk);
        const auto bits = maskCache().get(makeKey("mask", key, chunk), [&] { return packMask(reader, whole); });
        const uint8_t* bytes = bits->bytes.data();
        const auto end = static_cast<size_t>(std::min(range.end(), whole.end()) - whole.first);
        for (auto index = static_cast<size_t>(std::max<int64_t>(range.first - whole.first, 0)); index < end; ++index) {
            *out++ = bytes[index / 8] >> index % 8 & 1;
        }
    }
}

} // namespace

PrunedTensor::PrunedTensor(TensorPtr source, PrunerPtr pruner)
    : Tensor(source->dtype(), source->shape(), makeKey("pruned", source->key(), pruner->key())),
      source_(std::move(source)), pruner_(std::move(pruner)) {}

Reader PrunedTensor::prepare(Job& job) const {
    return readers(job)->pruned;
}

std::shared_ptr<const PrunedTensor::Readers> PrunedTensor::readers(Job& job) const {
    if (auto known = readers_.load()) {
        return known;
    }
    const auto* earlier = dynamic_cast<const PrunedTensor*>(source_.get());
    Readers own;
    if (earlier != nullptr) {
        own = *earlier->readers(job);
    } else {
        own.pruned = own.unpruned = source_->prepare(job);
    }
    const bool isFirstMask = !own.pruned.mask;
    own.pruned = sharedReader(pruner_->apply(job, own.pruned, dtype()));
    if (isFirstMask) {
        return std::make_shared<const Readers>(std::move(own));
    }
    // Each step reads the one before it several times. With that one's readers and mask at hand, a step costs the same
    // however many came before.
    const auto readMask = [computed = own.pruned, key = key(), elements = elements()](Range range, uint8_t* out) {
        readCachedMask(computed, key, elements, range, out);
    };
    own.pruned = sharedReader(maskedReader({own.unpruned.values}, dtype(), readMask));
    const auto made = std::make_shared<const Readers>(std::move(own));
    readers_ = made;
    return made;
}

} // namespace ws
