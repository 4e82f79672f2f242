#pragma once

#include "edit/amount.h"
#include "edit/draft.h"
#include "inference/calibration/calibration_settings.h"

namespace ws {

class Fields;

/// Removes the channels, heads, experts or layers that matter least, from all the weights that share them.
struct NarrowStep {
    static constexpr std::string_view kind = "narrow";
    enum class Method : uint8_t { Mlp, Heads, Layers, Experts, Channels };
    static constexpr std::array<std::string_view, 5> methodNames{"mlp", "heads", "layers", "experts", "channels"};
    static constexpr std::array methodLabels{"MLP channels", "Attention heads", "Layers", "Experts",
                                             "Convolution channels"};

    Amount amount{0.25};
    CalibrationSettings calibration{};
    bool byWeights = false; ///< The weights alone rank the units, and the model is not run
    Method method = Method::Mlp;
    bool repairs = true;
    int64_t multiple = 1; ///< Widths are rounded to the nearest multiple of this
    /// Units that stay or go whatever their rank, as "ROW:INDEX", or a layer's number.
    std::vector<std::string> kept{};
    std::vector<std::string> removed{};

    static std::optional<Method> findMethod(std::string_view name);
    std::string_view methodName() const { return methodNames.at(static_cast<size_t>(method)); }
    /// Changes the method, and resets the fields that belong to the old one.
    void setMethod(Method another);

    bool runsModel() const { return !byWeights; }
    std::string summary() const;
    void validate() const;
    void write(nlohmann::ordered_json& object) const;
    void read(Fields& fields);
    void describe(Draft& draft) const;
    bool operator==(const NarrowStep&) const = default;
};

} // namespace ws
