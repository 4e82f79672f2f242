#include "edit/prune/pruner.h"

#include "base/scratch.h"

#include <cmath>

namespace ws {
namespace {

template <typename Bits>
void clearMasked(const uint8_t* kept, int64_t count, std::byte* values) {
    auto* elements = reinterpret_cast<Bits*>(values);
    for (int64_t index = 0; index < count; ++index) {
        elements[index] = static_cast<Bits>(elements[index] * kept[index]);
    }
}

} // namespace

double Magnitudes::count() const {
    double total = 0;
    for (const Bin& bin : bins) {
        total += bin.count;
    }
    return total;
}

double Magnitudes::squares() const {
    double total = 0;
    for (const Bin& bin : bins) {
        total += std::isfinite(bin.magnitude) ? bin.magnitude * bin.magnitude * bin.count : 0;
    }
    return total;
}

Reader sharedReader(Reader reader) {
    const auto held = std::make_shared<const Reader>(std::move(reader));
    return {[held](Range range, std::byte* out) { held->values(range, out); },
            [held](Range range, uint8_t* out) { readMask(*held, range, out); }};
}

void readMask(const Reader& reader, Range range, uint8_t* out) {
    if (reader.mask) {
        reader.mask(range, out);
    } else {
        std::fill_n(out, range.count, 1);
    }
}

Reader maskedReader(const Reader& source, DType dtype, std::function<void(Range, uint8_t*)> keep) {
    const auto clear = bytesOf(dtype) == 2   ? clearMasked<uint16_t>
                       : bytesOf(dtype) == 4 ? clearMasked<uint32_t>
                                             : clearMasked<uint64_t>;
    const auto values = [source, keep, clear](Range range, std::byte* out) {
        const Scratch kept(range.count);
        source.values(range, out);
        keep(range, kept.data<uint8_t>());
        clear(kept.data<uint8_t>(), range.count, out);
    };
    const auto mask = [source, keep = std::move(keep)](Range range, uint8_t* out) {
        const Scratch earlier(range.count);
        readMask(source, range, earlier.data<uint8_t>());
        keep(range, out);
        std::transform(out, out + range.count, earlier.data<uint8_t>(), out, std::bit_and<uint8_t>());
    };
    return {values, mask};
}

} // namespace ws
