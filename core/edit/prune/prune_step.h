#pragma once

#include "edit/amount.h"
#include "edit/draft.h"
#include "edit/selection.h"
#include "inference/calibration/calibration_settings.h"

namespace ws {

class Fields;

/// N:M sparsity keeps N of every M neighbours.
struct Pattern {
    int64_t kept = 2;
    int64_t group = 4;

    /// "2:4"
    static Pattern parse(std::string_view text);
    std::string text() const;
    bool operator==(const Pattern&) const = default;
};

/// By the position of each weight in the model.
using WeightAmounts = std::map<size_t, Amount>;

/// Masks entries or whole channels, as torch.nn.utils.prune does.
struct PruneStep {
    static constexpr std::string_view kind = "prune";
    enum class Method : uint8_t {
        Magnitude,
        Random,
        Norm,
        RandomChannels,
        Pattern,
        Wanda,
        WandaPattern,
        SparseGpt,
        SparseGptPattern
    };

    Amount amount{};
    bool global = false; ///< The amount is of all the tensors together, not of each
    Selection selection{};
    Method method = Method::Magnitude;
    /// Empty takes the outputs for channels, and the inputs for a pattern. Negative ones count from the last.
    std::optional<int64_t> dimension{};
    double norm = 2;
    int64_t seed = 0;
    Pattern pattern{};
    bool masksOffsets = false;         ///< A pruned output channel loses its bias and its batch norm too
    CalibrationSettings calibration{}; ///< Where the model is run
    bool spreads = false;              ///< Sensitive layers lose less, and the others more

    /// "l1", "random", "random-channels", "ln", "nm", "wanda" or "sparsegpt". With a dimension, "random" takes
    /// channels.
    static Method parseMethod(std::string_view name, bool hasDimension, bool hasPattern = false);
    bool runsModel() const { return isCalibrated() || spreads; }
    bool isCalibrated() const { return method >= Method::Wanda; }
    bool canSpread() const { return !global && (method == Method::Magnitude || (isCalibrated() && !hasPattern())); }
    bool isWanda() const { return method == Method::Wanda || method == Method::WandaPattern; }
    bool hasPattern() const {
        return method == Method::Pattern || method == Method::WandaPattern || method == Method::SparseGptPattern;
    }
    bool takesChannels() const { return method == Method::Norm || method == Method::RandomChannels; }
    bool isRandom() const { return method == Method::Random || method == Method::RandomChannels; }
    bool isUnstructured() const { return method == Method::Magnitude || method == Method::Random; }
    /// Changes the method, and resets the fields that the new one does not take.
    void setMethod(Method another);

    std::string summary() const;
    void validate() const;
    void write(nlohmann::ordered_json& object) const;
    void read(Fields& fields);
    void describe(Draft& draft) const;
    bool operator==(const PruneStep&) const = default;
};

} // namespace ws
