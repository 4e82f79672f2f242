#pragma once

// The block types that index a codebook, laid out as files hold them. A block has 32 units of 8 values. Each type reads
// and writes the same fields: its scale, a factor for each group, and a `CodedUnit` for each unit. Writing starts from
// a block of zeros.

#include "compute/codebooks.h"
#include "compute/ggml/fields.h"

namespace ws::ggml {

struct CodedUnit {
    int entries[2]; ///< The second only where an entry has 4 values
    int negatives;  ///< A bit for each value, or for a codebook without signs, 1 if the shift is downwards
};

/// Bits of a little-endian number, which lie within two bytes.
inline int bitsAt(const uint8_t* bytes, int first, int count) {
    const int next = first % 8 + count > 8 ? bytes[first / 8 + 1] : 0;
    return (bytes[first / 8] | next << 8) >> first % 8 & ((1 << count) - 1);
}

inline void addBits(uint8_t* bytes, int first, int count, int number) {
    const int moved = (number & ((1 << count) - 1)) << first % 8;
    bytes[first / 8] |= static_cast<uint8_t>(moved);
    if (first % 8 + count > 8) {
        bytes[first / 8 + 1] |= static_cast<uint8_t>(moved >> 8);
    }
}

/// Eight signs, from the first seven of an even number of negative ones.
inline int withEvenParity(int signs) {
    int parity = signs ^ signs >> 4;
    parity ^= parity >> 2;
    return signs | ((parity ^ parity >> 1) & 1) << 7;
}

template <uint32_t Id, int Group, int FactorBits, const Codebook& (*Book)()>
struct CodebookFormat {
    static constexpr uint32_t id = Id;
    static constexpr int elements = 256;
    static constexpr int group = Group;
    static constexpr int factorBits = FactorBits;

    static const Codebook& codebook() { return Book(); }
};

struct LeadingScale {
    Half half;

    Half scale() const { return half; }
    void setScale(Half scale) { half = scale; }
};

struct Iq2Xxs : CodebookFormat<16, 32, 4, iq2XxsCodebook>, LeadingScale {
    struct {
        uint8_t entries[4];
        uint8_t signsAndFactor[4];
    } groups[8];

    int factor(int index) const { return bitsAt(groups[index].signsAndFactor, 28, 4); }
    void setFactor(int index, int factor) { addBits(groups[index].signsAndFactor, 28, 4, factor); }
    CodedUnit unit(int index) const {
        const auto& own = groups[index / 4];
        return {{own.entries[index % 4], 0}, withEvenParity(bitsAt(own.signsAndFactor, index % 4 * 7, 7))};
    }
    void setUnit(int index, const CodedUnit& unit) {
        groups[index / 4].entries[index % 4] = static_cast<uint8_t>(unit.entries[0]);
        addBits(groups[index / 4].signsAndFactor, index % 4 * 7, 7, unit.negatives);
    }
};

struct Iq2Xs : CodebookFormat<17, 16, 4, iq2XsCodebook>, LeadingScale {
    uint8_t units[32][2];
    uint8_t factors[8];

    int factor(int index) const { return bitsAt(factors, 4 * index, 4); }
    void setFactor(int index, int factor) { addBits(factors, 4 * index, 4, factor); }
    CodedUnit unit(int index) const {
        return {{bitsAt(units[index], 0, 9), 0}, withEvenParity(bitsAt(units[index], 9, 7))};
    }
    void setUnit(int index, const CodedUnit& unit) {
        addBits(units[index], 0, 9, unit.entries[0]);
        addBits(units[index], 9, 7, unit.negatives);
    }
};

struct Iq2S : CodebookFormat<22, 16, 4, iq2SCodebook>, LeadingScale {
    uint8_t low[32];
    uint8_t signs[32];
    uint8_t high[8];
    uint8_t factors[8];

    int factor(int index) const { return bitsAt(factors, 4 * index, 4); }
    void setFactor(int index, int factor) { addBits(factors, 4 * index, 4, factor); }
    CodedUnit unit(int index) const { return {{low[index] | bitsAt(high, 2 * index, 2) << 8, 0}, signs[index]}; }
    void setUnit(int index, const CodedUnit& unit) {
        low[index] = static_cast<uint8_t>(unit.entries[0]);
        addBits(high, 2 * index, 2, unit.entries[0] >> 8);
        signs[index] = static_cast<uint8_t>(unit.negatives);
    }
};

struct Iq3Xxs : CodebookFormat<18, 32, 4, iq3XxsCodebook>, LeadingScale {
    uint8_t entries[32][2];
    uint8_t signsAndFactor[8][4];

    int factor(int index) const { return bitsAt(signsAndFactor[index], 28, 4); }
    void setFactor(int index, int factor) { addBits(signsAndFactor[index], 28, 4, factor); }
    CodedUnit unit(int index) const {
        return {{entries[index][0], entries[index][1]},
                withEvenParity(bitsAt(signsAndFactor[index / 4], index % 4 * 7, 7))};
    }
    void setUnit(int index, const CodedUnit& unit) {
        entries[index][0] = static_cast<uint8_t>(unit.entries[0]);
        entries[index][1] = static_cast<uint8_t>(unit.entries[1]);
        addBits(signsAndFactor[index / 4], index % 4 * 7, 7, unit.negatives);
    }
};

struct Iq3S : CodebookFormat<21, 32, 4, iq3SCodebook>, LeadingScale {
    uint8_t low[32][2];
    uint8_t high[8];
    uint8_t signs[32];
    uint8_t factors[4];

    int factor(int index) const { return bitsAt(factors, 4 * index, 4); }
    void setFactor(int index, int factor) { addBits(factors, 4 * index, 4, factor); }
    CodedUnit unit(int index) const {
        return {{low[index][0] | bitsAt(high, 2 * index, 1) << 8, low[index][1] | bitsAt(high, 2 * index + 1, 1) << 8},
                signs[index]};
    }
    void setUnit(int index, const CodedUnit& unit) {
        for (int part = 0; part < 2; ++part) {
            low[index][part] = static_cast<uint8_t>(unit.entries[part]);
            addBits(high, 2 * index + part, 1, unit.entries[part] >> 8);
        }
        signs[index] = static_cast<uint8_t>(unit.negatives);
    }
};

struct Iq1S : CodebookFormat<19, 32, 3, iq1SCodebook>, LeadingScale {
    uint8_t low[32];
    uint8_t groups[8][2]; ///< The high bits of four entries, the factor and the shift

    int factor(int index) const { return bitsAt(groups[index], 12, 3); }
    void setFactor(int index, int factor) { addBits(groups[index], 12, 3, factor); }
    CodedUnit unit(int index) const {
        const uint8_t* own = groups[index / 4];
        return {{low[index] | bitsAt(own, index % 4 * 3, 3) << 8, 0}, bitsAt(own, 15, 1)};
    }
    void setUnit(int index, const CodedUnit& unit) {
        low[index] = static_cast<uint8_t>(unit.entries[0]);
        addBits(groups[index / 4], index % 4 * 3, 3, unit.entries[0] >> 8);
        addBits(groups[index / 4], 15, 1, unit.negatives);
    }
};

struct Iq1M : CodebookFormat<29, 16, 3, iq1MCodebook> {
    uint8_t low[32];
    uint8_t high[16];      ///< Three bits of each unit's entry, and its shift
    uint8_t factors[4][2]; ///< Four factors, and four bits of the scale

    Half scale() const {
        Half half{};
        for (int part = 0; part < 4; ++part) {
            addBits(half.bytes, 4 * part, 4, bitsAt(factors[part], 12, 4));
        }
        return half;
    }
    void setScale(Half scale) {
        for (int part = 0; part < 4; ++part) {
            addBits(factors[part], 12, 4, bitsAt(scale.bytes, 4 * part, 4));
        }
    }
    int factor(int index) const { return bitsAt(factors[index / 4], index % 4 * 3, 3); }
    void setFactor(int index, int factor) { addBits(factors[index / 4], index % 4 * 3, 3, factor); }
    CodedUnit unit(int index) const {
        return {{low[index] | bitsAt(high, 4 * index, 3) << 8, 0}, bitsAt(high, 4 * index + 3, 1)};
    }
    void setUnit(int index, const CodedUnit& unit) {
        low[index] = static_cast<uint8_t>(unit.entries[0]);
        addBits(high, 4 * index, 4, unit.entries[0] >> 8 | unit.negatives << 3);
    }
};

} // namespace ws::ggml
