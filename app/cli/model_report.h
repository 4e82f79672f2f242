#pragma once

#include "analysis/statistics/statistics.h"
#include "model/model.h"

namespace ws::cli {

/// What `inspect` prints, in each of its forms.
struct ModelReport {
    ModelPtr counted;
    ModelPtr listed;
    /// One for each listed weight, if asked for. Empty for a weight whose values are not decoded.
    std::vector<std::optional<Statistics>> statistics;
    bool withMetadata = false;

    std::string text() const;
    /// In pieces, which threads write side by side.
    std::vector<std::string> json(const Job& job) const;
    std::string csv() const;

private:
    std::string jsonOpening() const;
};

} // namespace ws::cli
