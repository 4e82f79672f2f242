#pragma once

// The codebooks of ggml's IQ1, IQ2 and IQ3 types. An entry gives 4 or 8 consecutive values their levels.

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace ws {

class Codebook {
public:
    /// How many values are coded together: one entry of 8, or two of 4.
    static constexpr int unit = 8;
    /// Codebooks without signs move all levels up or down by this much.
    static constexpr float shift = 0.25F;

    /// Of `starts()` and `pairs()` together, so that their errors fit the nearest cache.
    static constexpr size_t mostPositions = 176;

    /// What a type stores beside an entry.
    enum class Extra : uint8_t {
        Signs,      ///< A sign for each value
        EvenSigns,  ///< The same, with an even number of negative values in each unit
        GroupShift, ///< The direction of `shift`, for each group
        UnitShift,  ///< The same for each unit
    };

    /// A half of an entry. Each of its quarters is a number of one or two digits, which are positions in `levels()`.
    struct Half {
        uint8_t quarters[2];
        uint8_t digits; ///< All of them, in `digitBits()` each
    };

    /// The entries that end in the same half.
    struct Branch {
        Half end;
        std::vector<uint8_t> starts; ///< Positions in `starts()`, which `pairs()` continues
    };

    /// An entry is a number whose digits, lowest first, are positions in `levels`. `members` has a bit for each such
    /// number, four to a hexadecimal digit and the lowest first, and those that are set are the entries in order.
    Codebook(int length, std::vector<float> levels, Extra extra, std::string_view members);

    int length() const { return length_; }
    const std::vector<float>& levels() const { return levels_; }
    Extra extra() const { return extra_; }
    bool hasSigns() const { return extra_ == Extra::Signs || extra_ == Extra::EvenSigns; }
    int size() const { return static_cast<int>(entries_.size()) / length_; }
    float rootMeanSquare() const { return rootMeanSquare_; }

    const float* entry(int index) const { return entries_.data() + ptrdiff_t{index} * length_; }
    /// The entry that has these levels, whatever their signs or shift.
    int indexOf(const float* levels) const;

    // For searching: the error of an entry is the sum of those of its halves, which many entries share.

    int digitBits() const { return 16 / length_; }
    const std::vector<Half>& starts() const { return starts_; }
    /// Two earlier positions that many branches have both of. The lesser of their errors is then found only once.
    const std::vector<std::array<uint8_t, 2>>& pairs() const { return pairs_; }
    const std::vector<Branch>& branches() const { return branches_; }

private:
    void add(int number);
    Half halfOf(int number) const;
    /// False if no pair is common enough.
    bool joinCommonestPair();

    int length_;
    std::vector<float> levels_;
    Extra extra_;
    float rootMeanSquare_ = 0;
    std::vector<float> entries_;
    std::vector<uint16_t> indices_; ///< By number
    std::vector<Half> starts_;
    std::vector<std::array<uint8_t, 2>> pairs_;
    std::vector<Branch> branches_;
};

// The levels are scaled so that a group's step is always the block's scale times an integer and a half.

const Codebook& iq1SCodebook();
const Codebook& iq1MCodebook();
const Codebook& iq2XxsCodebook();
const Codebook& iq2XsCodebook();
const Codebook& iq2SCodebook();
const Codebook& iq3XxsCodebook();
const Codebook& iq3SCodebook();

} // namespace ws
