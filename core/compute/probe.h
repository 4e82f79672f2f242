#pragma once

// Whether a back end gives the right bytes. A GPU's error is thrown.

#include "base/job.h"
#include "compute/trial.h"

namespace ws {

/// Runs every codec on awkward values of every input type, and names the first result that differs from the CPU's.
/// Empty if none does.
std::string probeDifference(const Backend& backend);

struct Agreement {
    int cases = 0;
    std::vector<std::string> differences;
};

/// Against the scalar reference, over sizes of groups, lengths, magnitudes and values that must be refused.
Agreement compareFully(const Job& job, const Backend& backend, const Codec& codec);

} // namespace ws
