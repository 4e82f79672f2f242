#include "edit/fields.h"
#include "edit/steps.h"

namespace ws {

std::string NarrowStep::summary() const {
    return fmt::format("Remove {} of each MLP's channels{}", amount.text(), byWeights ? " by their weights" : "");
}

void NarrowStep::validate() const {
    amount.validate();
    calibration.validate();
    if (byWeights && !calibration.isUsual()) {
        fail<UsageError>("Ranking by the weights runs no text; leave out the text and its context, or rank by them.");
    }
}

void NarrowStep::write(Json& object) const {
    const char* key = std::holds_alternative<double>(amount.value) ? "fraction" : "count";
    std::visit([&](auto number) { object[key] = number; }, amount.value);
    writeCalibration(object, calibration);
    if (byWeights) {
        object["by_weights"] = true;
    }
}

void NarrowStep::read(Fields& fields) {
    const auto fraction = fields.number("fraction");
    const auto count = fields.integer("count");
    if (fraction.has_value() == count.has_value()) {
        fail(R"(narrowing needs one amount; give either "fraction" or "count".)");
    }
    amount = fraction ? Amount{*fraction} : Amount{count.value_or(0)};
    calibration = fields.calibration();
    byWeights = fields.flag("by_weights").value_or(false);
}

} // namespace ws
