#pragma once

#include "edit/pad/pad_step.h"

#include <set>

namespace ws {

/// Collects what a padding step did and did not do, and turns that into the draft's notes, warnings and checks.
class PadReport {
public:
    PadReport(const PadStep& step, Draft& draft) : step_(step), draft_(draft) {}

    /// `before` is the weight's data, without the padding.
    void padded(const Weight& weight, const TensorPtr& before, bool withValue);
    /// `reason` follows "since they".
    void leftAlone(const Weight& weight, const std::string& reason) { leftAlone_[reason].push_back(weight.name); }
    /// For each weight that has the dimension, once it is padded or left.
    void checkFit(const Weight& weight, size_t dimension);

    const std::vector<std::string>& paddedNames() const { return padded_; }
    void finish();

private:
    void noteFit(int64_t divisor, const std::vector<std::string>& misses, std::string_view what);

    const PadStep& step_;
    Draft& draft_;
    std::vector<std::string> padded_;
    std::map<std::string, std::vector<std::string>> leftAlone_;
    std::set<Key> counted_; ///< Tied weights add their bytes once
    int64_t addedBytes_ = 0;
    std::vector<std::pair<std::string, TensorPtr>> data_;
    std::vector<std::string> missBlock_;
    std::vector<std::string> missDegree_;
};

/// The length of a dimension as the unpacked model has it.
int64_t unpackedLength(const Weight& weight, size_t dimension);

} // namespace ws
