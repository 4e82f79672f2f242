#include "compute/codebooks.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace ws {

Codebook::Codebook(int length, std::vector<float> levels, Extra extra, std::string_view members)
    : length_(length), levels_(std::move(levels)), extra_(extra), indices_(4 * members.size()) {
    for (size_t number = 0; number < indices_.size(); ++number) {
        const char digit = members[number / 4];
        if (((digit <= '9' ? digit - '0' : digit - 'a' + 10) >> number % 4 & 1) != 0) {
            add(static_cast<int>(number));
        }
    }
    while (starts_.size() + pairs_.size() < mostPositions && joinCommonestPair()) {
    }
    rootMeanSquare_ = std::sqrt(std::inner_product(entries_.begin(), entries_.end(), entries_.begin(), 0.0F) /
                                static_cast<float>(entries_.size()));
}

Codebook::Half Codebook::halfOf(int number) const {
    const int base = static_cast<int>(levels_.size());
    const int quarters = length_ == 8 ? base * base : base;
    Half half{{static_cast<uint8_t>(number % quarters), static_cast<uint8_t>(number / quarters)}, 0};
    for (int place = 0; place < length_ / 2; ++place, number /= base) {
        half.digits |= static_cast<uint8_t>(number % base << place * digitBits());
    }
    return half;
}

void Codebook::add(int number) {
    const int base = static_cast<int>(levels_.size());
    indices_[static_cast<size_t>(number)] = static_cast<uint16_t>(size());
    for (int place = 0, rest = number; place < length_; ++place, rest /= base) {
        entries_.push_back(levels_[static_cast<size_t>(rest % base)]);
    }
    const int halves = length_ == 8 ? base * base * base * base : base * base;
    const Half start = halfOf(number % halves);
    const Half end = halfOf(number / halves);
    const auto position = std::ranges::find(starts_, start.digits, &Half::digits) - starts_.begin();
    if (position == std::ssize(starts_)) {
        starts_.push_back(start);
    }
    if (branches_.empty() || branches_.back().end.digits != end.digits) {
        branches_.push_back({end, {}});
    }
    branches_.back().starts.push_back(static_cast<uint8_t>(position));
}

bool Codebook::joinCommonestPair() {
    std::vector<uint8_t> counts(mostPositions * mostPositions);
    std::array<uint8_t, 2> pair{};
    int most = 0;
    for (const Branch& branch : branches_) {
        for (const uint8_t first : branch.starts) {
            for (const uint8_t second : branch.starts) {
                if (first < second && ++counts[first * mostPositions + second] > most) {
                    ++most;
                    pair = {first, second};
                }
            }
        }
    }
    if (most < 3) {
        return false;
    }
    const auto isInPair = [&](uint8_t position) { return position == pair[0] || position == pair[1]; };
    for (Branch& branch : branches_) {
        if (std::ranges::count_if(branch.starts, isInPair) == 2) {
            std::erase_if(branch.starts, isInPair);
            branch.starts.push_back(static_cast<uint8_t>(starts_.size() + pairs_.size()));
        }
    }
    pairs_.push_back(pair);
    return true;
}

int Codebook::indexOf(const float* levels) const {
    // The levels are so nearly evenly spaced that rounding finds their positions.
    const int base = static_cast<int>(levels_.size());
    const float density = static_cast<float>(base - 1) / (levels_.back() - levels_.front());
    const float offset = 0.5F - levels_.front() * density;
    int number = 0;
    for (int place = length_ - 1; place >= 0; --place) {
        const float level = hasSigns() ? std::abs(levels[place]) : levels[place];
        number = number * base + static_cast<int>(level * density + offset);
    }
    return indices_[static_cast<size_t>(number)];
}

} // namespace ws
