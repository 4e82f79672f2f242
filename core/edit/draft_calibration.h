#pragma once

#include "edit/draft.h"
#include "inference/calibration/calibration.h"

namespace ws {

/// Of `model`, which is the draft's or stands for it, on the draft's device. Fails unless it can be run on the data.
CalibrationPtr calibrationFor(Draft& draft, const Model& model, const CalibrationSettings& settings);

} // namespace ws
