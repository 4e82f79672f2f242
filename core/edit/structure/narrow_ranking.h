#pragma once

// Which units a narrowing keeps. Among equally weak ones, the lowest indices go.

#include "edit/structure/narrowed_tensor.h"
#include "edit/structure/narrowing.h"

namespace ws {

/// By the model's run on the step's data where that can be done, and else by the weights.
class NarrowRanking {
public:
    /// Decodes the groups' weights in the draft, and tells it how they are ranked. It runs nothing.
    NarrowRanking(Draft& draft, const NarrowStep& step, std::vector<AxisGroup> groups);

    const std::vector<AxisGroup>& groups() const { return groups_; }
    /// Null if the model is not run.
    const CalibrationPtr& calibration() const { return calibration_; }
    bool isMeasured(size_t group) const { return measured_.contains(group); }
    bool isChosenByHand(size_t group, int64_t unit) const { return pins_.contains({group, unit}); }
    /// Equal keys keep the same units.
    Key keyOf(size_t group) const;

    /// For each slice in turn, each unit's share of the output, or of the weights.
    std::vector<float> importanceOf(Job& job, size_t group) const;
    /// For each slice in turn, its units in the order in which they go. Those chosen by hand are at the ends.
    std::vector<int64_t> orderOf(Job& job, size_t group) const;
    /// For each slice in turn, ascending.
    std::vector<int64_t> keptOf(Job& job, size_t group) const;

private:
    void calibrate(Draft& draft, const NarrowStep& step);
    void pin(const std::vector<std::string>& units, bool stays);

    std::vector<AxisGroup> groups_;
    NarrowStep::Method method_;
    std::vector<Weight> weights_;
    CalibrationPtr calibration_;
    std::shared_ptr<const UnitImportance> importance_;
    std::set<size_t> measured_;
    /// Whether a unit stays, by its group and its place among those of all slices.
    std::map<std::pair<size_t, int64_t>, bool> pins_;
};

/// What a person calls a slice of a group, such as "3", or "3.7" for an expert of a stack.
std::string rowName(const AxisGroup& group, int64_t slice);

} // namespace ws
