#include "inference/calibration/calibration_settings.h"

#include "base/error.h"
#include "base/paths.h"
#include "base/text.h"

namespace ws {

void CalibrationSettings::setPath(const std::string& chosen) {
    text = table = images = "";
    const bool isTable = isOneOf(lowerCase(fs::path(chosen).extension().string()), {".csv", ".tsv", ".jsonl"});
    (isFolder(chosen) ? images : isTable ? table : text) = chosen;
}

void CalibrationSettings::validate() const {
    if (context && *context < 2) {
        fail<UsageError>("A context of {} is too short to calibrate on; use 2 or more tokens.", *context);
    }
    if (isTextOnly && text.empty()) {
        fail<UsageError>("There is no text to calibrate on alone; give one, or use the model's own.");
    }
    if (text.size() + table.size() + images.size() != path().size()) {
        fail<UsageError>("Calibrate on one of a text, a table and a folder of pictures.");
    }
}

} // namespace ws
