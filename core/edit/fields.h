#pragma once

#include "base/error.h"
#include "base/json.h"
#include "edit/amount.h"
#include "edit/selection.h"
#include "inference/calibration/calibration_settings.h"

#include <set>

namespace ws {

/// Reads one object of a recipe strictly: a misspelt key that was ignored would change the result silently.
class Fields {
public:
    explicit Fields(const Json& object);

    std::optional<bool> flag(const char* key);
    std::optional<int64_t> integer(const char* key);
    std::optional<double> number(const char* key);
    /// A number, or "inf", "-inf" or "nan".
    std::optional<double> anyFloat(const char* key);
    std::optional<std::string> text(const char* key);
    const Json* list(const char* key);
    const Json* object(const char* key);
    std::vector<std::string> texts(const char* key);
    Selection selection();
    CalibrationSettings calibration();

    /// Fails if the object has a key that was never asked for.
    void requireAllRead() const;

private:
    const Json* take(const char* key, bool (Json::*hasType)() const noexcept, const char* typeName);

    const Json& object_;
    std::set<std::string> read_;
};

/// Fails if `text` is a 64-bit integer that would become another one as a double.
void requireExactAsDouble(std::string_view text);

void writeSelection(Json& object, const Selection& selection);
void writeAmount(Json& object, const Amount& amount);
void writeCalibration(Json& object, const CalibrationSettings& settings);

} // namespace ws
