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
    std::string json() const;
    std::string csv() const;
};

} // namespace ws::cli
