// The counts and ranges were chosen on matrices of SmolLM2 and GPT-2. More trials gain little.

#include "compute/search_effort.h"

#include <cmath>

namespace ws {
namespace {

/// The middle of one of `count` equal parts of a range.
float middleOfPart(float from, float to, int index, int count) {
    return from + (to - from) * (static_cast<float>(index) + 0.5F) / static_cast<float>(count);
}

/// Most trials move the largest value by about a level. A few go further, for groups where a few values have nearly all
/// the weight.
void addPeakTrials(float reach, float cut, int count, float sign, std::vector<float>& steps) {
    const float near = 0.03F + 0.7F / reach;
    for (int trial = 0; trial < count; ++trial) {
        const float place = middleOfPart(-1, 1, trial, count);
        const float share = 1 + std::abs(place) * (near + 0.25F * place * place);
        steps.push_back(sign * (place < 0 ? share : 1 / share) / (1 + cut / reach));
    }
}

SearchEffort peakEffort(const RoundingScheme& scheme, int trials) {
    const float reach = scheme.table.empty() ? -scheme.lowest : static_cast<float>(scheme.table.size()) / 2;
    // In levels. The longer a group, the further its largest value lies from the rest.
    const float cut = static_cast<float>(scheme.group) / 128;
    const int mirrored = scheme.hasSignedSteps ? trials / 3 : 0;
    SearchEffort effort;
    addPeakTrials(reach, cut, trials - mirrored, 1, effort.steps);
    addPeakTrials(reach, cut, mirrored, -1, effort.steps);
    return effort;
}

/// The golden ratio spreads any number of points evenly over a square.
SearchEffort spanEffort(const RoundingScheme& scheme, int trials) {
    const float from = -0.15F - scheme.highest / 25;
    constexpr float to = 0.8F;
    SearchEffort effort;
    for (int trial = 0; trial < trials; ++trial) {
        const float turn = 0.5F + 0.618034F * static_cast<float>(trial);
        effort.cuts.emplace_back(middleOfPart(from, to, trial, trials), from + (to - from) * (turn - std::floor(turn)));
    }
    return effort;
}

SearchEffort codebookEffort(const Codebook& book, int trials) {
    const float middle = !book.hasSigns() ? 0.8F : book.length() == 8 ? 0.95F : 1.1F;
    const float reach = book.length() == 8 ? 0.4F : 0.3F;
    SearchEffort effort;
    for (int trial = 0; trial < trials; ++trial) {
        effort.steps.push_back(middleOfPart(middle - reach, middle + reach, trial, trials));
    }
    return effort;
}

} // namespace

SearchEfforts effortsFor(const RoundingScheme& scheme, bool feedsBack) {
    const float headroom = feedsBack ? 1.05F : 1;
    if (const Codebook* book = scheme.codebook) {
        // A trial costs as much as the codebook is large.
        const int trials = feedsBack ? 6 : book->size() > 1024 ? 3 : 4;
        return {codebookEffort(*book, 1), codebookEffort(*book, trials), headroom};
    }
    const auto effortOf = scheme.hasOrigin ? spanEffort : peakEffort;
    SearchEfforts efforts{effortOf(scheme, feedsBack ? 5 : 8),
                          effortOf(scheme, feedsBack && scheme.group <= 32 ? 12 : 16), headroom};
    efforts.fine.refines = true;
    // Feedback changes the steps too much for a close fit to last.
    for (int trial = 0; !feedsBack && trial < 16; ++trial) {
        efforts.peakFactors.push_back(middleOfPart(-2, 0.5F, trial, 16));
    }
    return efforts;
}

} // namespace ws
