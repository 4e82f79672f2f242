#pragma once

// The tensors of a quantized plan, and giving one of them a type of its own.

#include "export/plan.h"

namespace ws {

/// The positions of the plan's matrices and other parameters of several dimensions.
std::vector<size_t> listedMatrices(const ExportPlan& plan);

/// The weight as it was opened, or as it would have been if a step had not made it of others.
Weight openedFormOf(const Model& source, const Model& edited, size_t weight);

/// "352.8 MB  ·  4.50 bits a weight  ·  2 fall-backs"
std::string quantizedSummary(const ExportPlan& plan);

/// What the quantization step does with one tensor. With neither, the same as with the others.
struct TensorChoice {
    bool isSkipped = false;
    std::string type{};

    std::string label() const;
    bool operator==(const TensorChoice&) const = default;
};

/// Those that the recipe's type allows, the usual one first. Empty unless it quantizes to a known type.
std::vector<TensorChoice> tensorChoicesIn(const Recipe& recipe);

TensorChoice choiceFor(const Recipe& recipe, const ExportPlan& plan, size_t weight);
Recipe withChoice(Recipe recipe, const ExportPlan& plan, size_t weight, const TensorChoice& choice);

} // namespace ws
