#pragma once

// Quantizing by what a model's layers see: what joins the calibration service to the encoders.

#include "edit/draft_calibration.h"
#include "formats/gguf/importance_matrix.h"

namespace ws {

/// For a model with GGUF's names. It is run when an entry is first read.
ImportanceMatrix measuredImportance(const CalibrationPtr& calibration);

/// With the values that its encoders are given in place of what they make of them.
Model unroundedModel(Model model);

/// Has error feedback choose the codes of the weights that a step has just given encoders. A rough one takes few
/// tokens, and corrects no matrix for those before it.
void feedErrorsBack(Draft& draft, const CalibrationSettings& settings, bool isRough);

/// Puts the method and the hash of the data into the model's metadata. An empty method takes a source's out.
void recordCalibration(Model& model, std::string_view method, const std::string& hash);

} // namespace ws
