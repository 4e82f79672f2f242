#include "edit/draft_calibration.h"

#include "base/text.h"
#include "compute/backend.h"

namespace ws {

CalibrationPtr calibrationFor(Draft& draft, const Model& model, const CalibrationSettings& settings) {
    auto calibration =
        std::make_shared<const Calibration>(draft.job, model, settings, DeviceRequest::parse(draft.backend->request()));
    if (const int64_t own = calibration->network().context; settings.context.value_or(0) > own) {
        draft.warnings.push_back(
            fmt::format("The calibration's context is longer than the model's own {}.", countOf(own, "token")));
    }
    if (calibration->isScarce()) {
        draft.warnings.emplace_back("This is very little to calibrate on, and the result may suit nothing else.");
    }
    draft.notes.push_back(fmt::format("It is calibrated on {}.", calibration->dataName()));
    return calibration;
}

} // namespace ws
