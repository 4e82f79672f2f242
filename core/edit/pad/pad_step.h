#pragma once

#include "edit/draft.h"
#include "edit/selection.h"

namespace ws {

class Fields;

/// Lengthens a dimension of some tensors, or the vocabulary. It never truncates.
struct PadStep {
    static constexpr std::string_view kind = "pad";
    enum class Goal : uint8_t { Length, Multiple, Longest };

    std::optional<int64_t> dimension{}; ///< Empty for the vocabulary. Negative ones count from the last.
    Goal goal = Goal::Multiple;
    int64_t size = 64;
    std::optional<double> value{}; ///< Without one, new tokens get the mean of the old ones, and a dimension zeros
    bool first = false;            ///< The padding comes before the data
    Selection selection{};
    bool densifiesNested = false; ///< Nested tensors become dense, filled with `value`, with their lengths beside them
    int64_t blockSize = 0;        ///< Of a quantization, to report the tensors that miss it. 0 for no report.
    int64_t tensorParallel = 0;   ///< Likewise, the number of ranks that the padded dimension is split over

    /// Whether "leave" or "dense" asks for dense tensors.
    static bool parseNested(std::string_view text);

    bool takesMean() const { return !dimension && !value; }
    double constant() const { return value.value_or(0); }
    /// Asks for the mean outright. Fails if the other settings rule it out.
    void chooseMean();

    std::string summary() const;
    void validate() const;
    void write(nlohmann::ordered_json& object) const;
    void read(Fields& fields);
    void describe(Draft& draft) const;
    /// A step that pads with NaN equals itself.
    bool operator==(const PadStep& other) const;
};

} // namespace ws
