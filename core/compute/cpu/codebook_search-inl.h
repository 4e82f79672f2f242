// The nearest entry of a codebook under weights, for each row of a tile. Every entry is tried, at the cost of at most
// one comparison. Highway compiles this once for each target, hence the guard.

#if defined(WS_CPU_CODEBOOK_SEARCH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WS_CPU_CODEBOOK_SEARCH_INL_H
#undef WS_CPU_CODEBOOK_SEARCH_INL_H
#else
#define WS_CPU_CODEBOOK_SEARCH_INL_H
#endif

#include "compute/cpu/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ws::cpu::HWY_NAMESPACE {

/// The errors of the four quarters of an entry, for each number that a quarter can be.
struct QuarterErrors {
    Lanes errors[4][9];

    HWY_INLINE QuarterErrors(const Codebook& book, const Lanes* values, const Lanes* weights) {
        const std::vector<float>& levels = book.levels();
        for (int place = 0; place < book.length(); ++place) {
            Lanes* own = errors[place * 4 / book.length()];
            const bool isSecondDigit = book.length() == 8 && place % 2 == 1;
            // Downwards, so that the errors of the first digit are the last to be overwritten.
            for (size_t digit = levels.size(); digit-- > 0;) {
                const Lanes gap = values[place] - each(levels[digit]);
                const Lanes error = gap * gap * weights[place];
                if (!isSecondDigit) {
                    own[digit] = copyOf(error);
                    continue;
                }
                for (size_t first = 0; first < 3; ++first) {
                    own[3 * digit + first] = own[first] + error;
                }
            }
        }
    }

    HWY_INLINE Lanes of(const Codebook::Half& half, int firstQuarter) const {
        return errors[firstQuarter][half.quarters[0]] + errors[firstQuarter + 1][half.quarters[1]];
    }
};

/// Returns the error. Nothing here knows of signs or shifts.
// NOLINTNEXTLINE(misc-definitions-in-headers): one source includes this, once for each instruction set.
HWY_NOINLINE Lanes nearestEntry(const Codebook& book, const Lanes* values, const Lanes* weights, Lanes* levels) {
    const QuarterErrors quarters(book, values, weights);
    // The lowest byte of an error is given up for the digits that it belongs to, so a minimum carries them along.
    Lanes starts[Codebook::mostPositions];
    Lanes* next = starts;
    for (const Codebook::Half& start : book.starts()) {
        *next++ = (quarters.of(start, 0) & eachBits(~0xFFU)) | eachBits(start.digits);
    }
    for (const auto& [first, second] : book.pairs()) {
        *next++ = lesser(starts[first], starts[second]);
    }
    Lanes least = eachBits(floatInfinityBits - 0x100 + book.branches().front().end.digits);
    Lanes bestStart = eachBits(book.starts().front().digits);
    for (const Codebook::Branch& branch : book.branches()) {
        Lanes start = eachBits(floatInfinityBits);
        for (const uint8_t position : branch.starts) {
            start = lesser(start, starts[position]);
        }
        const Lanes error = ((start + quarters.of(branch.end, 2)) & eachBits(~0xFFU)) | eachBits(branch.end.digits);
        bestStart = where(error < least, start, bestStart);
        least = lesser(error, least);
    }
    // Only the highest level of a codebook may be out of step with the others.
    const std::vector<float>& table = book.levels();
    const int half = book.length() / 2;
    for (int place = 0; place < book.length(); ++place) {
        const Lanes digit =
            bitField(place < half ? bestStart : least, place % half * book.digitBits(), book.digitBits());
        levels[place] = where(digit == each(static_cast<float>(table.size() - 1)), each(table.back()),
                              digit * (table[1] - table[0]) + each(table[0]));
    }
    return least;
}

/// Where an odd number of values is negative, gives the wrong sign to the one that it costs least.
HWY_INLINE void makeSignsEven(const Lanes* weights, Lanes* magnitudes, Lanes* signs) {
    Lanes parity = each(0);
    Lanes least = eachBits(floatInfinityBits);
    Lanes cheapest = each(0);
    for (int place = 0; place < Codebook::unit; ++place) {
        const Lanes cost = weights[place] * magnitudes[place];
        cheapest = where(cost < least, each(static_cast<float>(place)), cheapest);
        least = lesser(cost, least);
        parity = parity ^ signs[place];
    }
    for (int place = 0; place < Codebook::unit; ++place) {
        const Lanes flip = where(cheapest == each(static_cast<float>(place)), parity, each(0));
        magnitudes[place] = magnitudes[place] ^ flip;
        signs[place] = signs[place] ^ flip;
    }
}

HWY_INLINE void nearestSignedUnit(const Codebook& book, const Lanes* values, const Lanes* weights, Lanes* levels) {
    Lanes magnitudes[Codebook::unit];
    Lanes signs[Codebook::unit];
    for (int place = 0; place < Codebook::unit; ++place) {
        magnitudes[place] = magnitude(values[place]);
        signs[place] = signBit(values[place]);
    }
    if (book.extra() == Codebook::Extra::EvenSigns) {
        makeSignsEven(weights, magnitudes, signs);
    }
    for (int first = 0; first < Codebook::unit; first += book.length()) {
        nearestEntry(book, magnitudes + first, weights + first, levels + first);
    }
    for (int place = 0; place < Codebook::unit; ++place) {
        levels[place] = levels[place] ^ signs[place];
    }
}

HWY_INLINE Lanes nearestShiftedUnit(const Codebook& book, const Lanes* values, const Lanes* weights, const Lanes& shift,
                                    Lanes* levels) {
    Lanes moved[Codebook::unit];
    for (int place = 0; place < Codebook::unit; ++place) {
        moved[place] = values[place] - shift;
    }
    const Lanes error = nearestEntry(book, moved, weights, levels);
    for (int place = 0; place < Codebook::unit; ++place) {
        levels[place] = levels[place] + shift;
    }
    return error;
}

/// The levels of a unit, with their signs or their shift. `groupShift` counts where the group has one.
HWY_INLINE void nearestUnit(const Codebook& book, const Lanes* values, const Lanes* weights, const Lanes& groupShift,
                            Lanes* levels) {
    if (book.hasSigns()) {
        nearestSignedUnit(book, values, weights, levels);
    } else if (book.extra() == Codebook::Extra::GroupShift) {
        nearestShiftedUnit(book, values, weights, groupShift, levels);
    } else {
        Lanes lowered[Codebook::unit];
        const Lanes raisedError = nearestShiftedUnit(book, values, weights, each(Codebook::shift), levels);
        const Lanes loweredError = nearestShiftedUnit(book, values, weights, each(-Codebook::shift), lowered);
        for (int place = 0; place < Codebook::unit; ++place) {
            levels[place] = where(loweredError < raisedError, lowered[place], levels[place]);
        }
    }
}

} // namespace ws::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
