#pragma once

#include "edit/draft.h"
#include "edit/selection.h"
#include "inference/calibration/calibration_settings.h"

namespace ws {

class Fields;

/// Packs weights for the runtime that its type belongs to.
struct QuantizeStep {
    static constexpr std::string_view kind = "quantize";

    /// Gives the tensors that a glob matches a type of their own. The last that matches wins.
    struct TensorType {
        std::string glob;
        std::string type;

        /// "GLOB=TYPE"
        static TensorType parse(std::string_view text);
        bool operator==(const TensorType&) const = default;
    };

    /// How codes are chosen.
    enum class Method : uint8_t {
        Nearest,    ///< From the weights alone
        Importance, ///< An error counts by the mean square of its column's input
        Feedback,   ///< Later columns make up for the errors of earlier ones
    };

    /// How much of error feedback is done. Less than all is for estimates, and is never saved in a recipe.
    enum class Effort : uint8_t { Full, Rough, None };

    std::string type = "nf4"; ///< A name in the table of quantization types
    Selection selection{};
    std::optional<int64_t> blockSize{}; ///< How many values share a scale. Empty for the type's usual number.
    bool doubleQuant = false;           ///< The scales are quantized too
    DType storage = DType::U8;          ///< What the packed bytes are labelled as
    std::vector<TensorType> tensorTypes{};
    std::optional<Method> method{}; ///< Empty for the best that the inputs allow
    std::string imatrix{};          ///< The path of an importance matrix
    CalibrationSettings calibration{};
    Effort effort = Effort::Full;

    static Method parseMethod(std::string_view text);
    static std::string_view nameOf(Method method);
    Method chosenMethod() const;
    bool runsModel() const { return chosenMethod() != Method::Nearest && imatrix.empty(); }
    /// Whether its type, or that of some tensors, is unusable with the method nearest.
    bool needsCalibration() const;

    static DType parseStorage(std::string_view text);

    std::string summary() const;
    void validate() const;
    void write(nlohmann::ordered_json& object) const;
    void read(Fields& fields);
    void describe(Draft& draft) const;
    bool operator==(const QuantizeStep&) const = default;
};

} // namespace ws
