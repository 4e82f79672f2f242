#include "edit/structure/narrow_step.h"

#include "edit/fields.h"

namespace ws {

std::optional<NarrowStep::Method> NarrowStep::findMethod(std::string_view name) {
    const auto* found = std::ranges::find(methodNames, name);
    return found != methodNames.end() ? std::optional(static_cast<Method>(found - methodNames.begin())) : std::nullopt;
}

void NarrowStep::setMethod(Method another) {
    if (another != method) {
        *this = {amount, calibration, byWeights, another, repairs};
    }
}

std::string NarrowStep::summary() const {
    constexpr std::array units{"each MLP's channels", "the attention heads", "the layers", "the experts",
                               "each block's inner channels"};
    return fmt::format("Remove {} of {}{}", amount.text(), units.at(static_cast<size_t>(method)),
                       byWeights ? " by their weights" : "");
}

void NarrowStep::validate() const {
    amount.validate();
    calibration.validate();
    if (byWeights && !calibration.isUsual()) {
        fail<UsageError>("Ranking by the weights runs no text; leave out the text and its context, or rank by them.");
    }
    if (multiple < 1 || multiple > INT32_MAX) {
        fail<UsageError>("Widths cannot be multiples of {}; use a number such as 32 or 256.", multiple);
    }
    if (multiple != 1 && method != Method::Mlp && method != Method::Channels) {
        fail<UsageError>("The pruning method {} takes no multiple; leave it out.", methodName());
    }
}

void NarrowStep::write(Json& object) const {
    if (method != Method::Mlp) {
        object["method"] = methodName();
    }
    writeAmount(object, amount);
    writeCalibration(object, calibration);
    if (byWeights) {
        object["by_weights"] = true;
    }
    if (!repairs) {
        object["repair"] = false;
    }
    if (multiple != 1) {
        object["multiple"] = multiple;
    }
    for (const auto& [key, units] : {std::pair{"keep", &kept}, {"remove", &removed}}) {
        if (!units->empty()) {
            object[key] = *units;
        }
    }
}

void NarrowStep::read(Fields& fields) {
    const std::string name = fields.text("method").value_or("mlp");
    if (!findMethod(name)) {
        fail("\"{}\" is not a method of narrowing; use one of {}.", name, fmt::join(methodNames, ", "));
    }
    method = findMethod(name).value_or(method);
    const auto fraction = fields.number("fraction");
    const auto count = fields.integer("count");
    if (fraction.has_value() == count.has_value()) {
        fail(R"(narrowing needs one amount; give either "fraction" or "count".)");
    }
    amount = fraction ? Amount{*fraction} : Amount{count.value_or(0)};
    calibration = fields.calibration();
    byWeights = fields.flag("by_weights").value_or(false);
    repairs = fields.flag("repair").value_or(true);
    multiple = fields.integer("multiple").value_or(1);
    kept = fields.texts("keep");
    removed = fields.texts("remove");
}

} // namespace ws
