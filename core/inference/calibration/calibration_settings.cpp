#include "inference/calibration/calibration_settings.h"

#include "base/error.h"

namespace ws {

void CalibrationSettings::validate() const {
    if (context && *context < 2) {
        fail<UsageError>("A context of {} is too short to calibrate on; use 2 or more tokens.", *context);
    }
    if (isTextOnly && text.empty()) {
        fail<UsageError>("There is no text to calibrate on alone; give one, or use the model's own.");
    }
}

std::string CalibrationSettings::dataName() const {
    return isTextOnly ? text : "the model's own text" + (text.empty() ? "" : " and " + text);
}

} // namespace ws
