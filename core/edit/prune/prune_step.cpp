#include "edit/prune/prune_step.h"

#include "edit/fields.h"

#include <cmath>

namespace ws {
namespace {

using Method = PruneStep::Method;

constexpr std::array<std::string_view, 9> methodNames{"l1",    "random", "ln",        "random-channels", "nm",
                                                      "wanda", "wanda",  "sparsegpt", "sparsegpt"};
constexpr int64_t largestGroup = 64;
constexpr double largestNorm = 32; // Higher powers of small weights vanish, even in double.

std::string_view nameOf(Method method) {
    return methodNames[static_cast<size_t>(method)];
}

/// Any two numbers, whether they make a pattern or not.
std::optional<Pattern> twoNumbersIn(std::string_view text) {
    const std::vector<std::string> parts = split(text, ':');
    const std::optional<int64_t> kept = parts.size() == 2 ? parseSize(parts[0]) : std::nullopt;
    const std::optional<int64_t> group = parts.size() == 2 ? parseSize(parts[1]) : std::nullopt;
    return kept && group ? std::optional(Pattern{*kept, *group}) : std::nullopt;
}

} // namespace

Pattern Pattern::parse(std::string_view text) {
    const std::optional<Pattern> pattern = twoNumbersIn(text);
    if (!pattern || pattern->kept < 1 || pattern->kept >= pattern->group || pattern->group > largestGroup) {
        fail<UsageError>("'{}' is not a pattern; write N:M to keep N of every M, such as 2:4, with N below M and M at "
                         "most {}.",
                         text, largestGroup);
    }
    return *pattern;
}

std::string Pattern::text() const {
    return fmt::format("{}:{}", kept, group);
}

Method PruneStep::parseMethod(std::string_view name, bool hasDimension, bool hasPattern) {
    const auto* found = std::ranges::find(methodNames, name);
    if (found == methodNames.end()) {
        fail<UsageError>(
            "'{}' is not a pruning method; use sparsegpt, wanda, l1, nm, ln, random or random-channels, or on the "
            "command line mlp, heads, layers, experts, channels or vocabulary.",
            name);
    }
    const auto method = static_cast<Method>(found - methodNames.begin());
    if (method >= Method::Wanda && hasPattern) {
        return method == Method::Wanda ? Method::WandaPattern : Method::SparseGptPattern;
    }
    return method == Method::Random && hasDimension ? Method::RandomChannels : method;
}

void PruneStep::setMethod(Method another) {
    const PruneStep old = std::exchange(*this, {.amount = amount, .selection = selection, .method = another});
    amount = hasPattern() ? Amount() : amount;
    pattern = hasPattern() ? old.pattern : pattern;
    global = old.global && isUnstructured();
    spreads = old.spreads && canSpread();
    if (runsModel()) {
        calibration = old.calibration;
    }
    seed = isRandom() ? old.seed : 0;
    if (takesChannels() && old.takesChannels()) {
        dimension = old.dimension;
        masksOffsets = old.masksOffsets;
    }
}

std::string PruneStep::summary() const {
    const std::string along = dimension ? fmt::format(" of dimension {}", *dimension) : "";
    if (isCalibrated() || spreads) {
        const char* whole = spreads ? ", spread over the layers," : isWanda() ? " of each row" : " of each tensor";
        return fmt::format("Prune {} by {}", hasPattern() ? "to " + pattern.text() : amount.text() + whole,
                           isWanda()        ? "Wanda"
                           : isCalibrated() ? "SparseGPT"
                                            : "magnitude");
    }
    if (method == Method::Pattern) {
        return fmt::format("Prune to {}{}", pattern.text(),
                           dimension ? fmt::format(" along dimension {}", *dimension) : "");
    }
    if (takesChannels()) {
        return fmt::format("Prune {} of the channels{} {}", amount.text(), along,
                           isRandom() ? "at random" : fmt::format("by L{} norm", norm));
    }
    return fmt::format("Prune {} {}{}", amount.text(), global ? "across tensors" : "of each tensor",
                       isRandom() ? " at random" : "");
}

void PruneStep::validate() const {
    amount.validate();
    Pattern::parse(pattern.text());
    if (const bool isInRange = norm > 0 && (norm <= largestNorm || std::isinf(norm)); !isInRange) {
        fail<UsageError>("The norm {} is out of range; use a number above 0 and up to {}, or inf.", norm, largestNorm);
    }
    calibration.validate();
    // A setting that was ignored would give another result than the one asked for.
    for (const auto& [isStray, setting] :
         {std::pair{global && !isUnstructured(), "global threshold"},
          {dimension && (isUnstructured() || isCalibrated()), "dimension"},
          {!calibration.isUsual() && !runsModel(), "calibration text"},
          {spreads && !canSpread(), "spreading here"},
          {spreads && std::holds_alternative<int64_t>(amount.value), "count to spread"},
          {norm != 2 && method != Method::Norm, "norm"},
          {seed != 0 && !isRandom(), "seed"},
          {pattern != Pattern() && !hasPattern(), "pattern"},
          {amount != Amount() && hasPattern(), isCalibrated() ? "amount beside a pattern" : "amount"},
          {masksOffsets && !takesChannels(), "masking of biases"}}) {
        if (isStray) {
            fail<UsageError>("The pruning method {} takes no {}; leave it out, or use another method.", nameOf(method),
                             setting);
        }
    }
}

void PruneStep::write(Json& object) const {
    object["method"] = nameOf(method);
    if (hasPattern()) {
        object["pattern"] = pattern.text();
    } else {
        writeAmount(object, amount);
    }
    if (isUnstructured()) {
        object["global"] = global;
    }
    if (dimension) {
        object["dim"] = *dimension;
    }
    if (method == Method::Norm) {
        object["norm"] = std::isinf(norm) ? Json("inf") : Json(norm);
    }
    if (isRandom()) {
        object["seed"] = seed;
    }
    if (masksOffsets) {
        object["mask_bias"] = true;
    }
    if (spreads) {
        object["spread"] = true;
    }
    writeCalibration(object, calibration);
    writeSelection(object, selection);
}

void PruneStep::read(Fields& fields) {
    dimension = fields.integer("dim");
    const std::optional<std::string> statedPattern = fields.text("pattern");
    method = parseMethod(fields.text("method").value_or("l1"), dimension.has_value(), statedPattern.has_value());
    const auto fraction = fields.number("fraction");
    const auto count = fields.integer("count");
    if ((fraction && count) || (!fraction && !count && !hasPattern())) {
        fail(R"(pruning needs one amount; give either "fraction" or "count".)");
    }
    amount = fraction ? Amount{*fraction} : count ? Amount{*count} : Amount();
    global = fields.flag("global").value_or(false);
    norm = fields.anyFloat("norm").value_or(norm);
    seed = fields.integer("seed").value_or(0);
    if (statedPattern) {
        // The range is left to `validate`, since a step that is unfinished or switched off must read again.
        const std::optional<Pattern> numbers = twoNumbersIn(*statedPattern);
        pattern = numbers ? *numbers : Pattern::parse(*statedPattern);
    }
    calibration = fields.calibration();
    masksOffsets = fields.flag("mask_bias").value_or(false);
    spreads = fields.flag("spread").value_or(false);
    selection = fields.selection();
}

} // namespace ws
