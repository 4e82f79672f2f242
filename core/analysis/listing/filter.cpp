#include "analysis/listing/filter.h"

namespace ws {
namespace {

bool matchesAnywhere(const std::string& pattern, const std::string& text) {
    return contains(text, pattern) ||
           (pattern.find_first_of("*?[") != std::string::npos && matchesGlob("*" + pattern + "*", text));
}

/// One number matches any dimension. Several must match them all, in order.
bool matchesShape(const std::string& pattern, const Shape& shape) {
    const std::vector<std::string> wanted = split(pattern, 'x');
    const auto fits = [](const std::string& glob, int64_t length) { return matchesGlob(glob, std::to_string(length)); };
    if (wanted.size() > 1) {
        return std::ranges::equal(wanted, shape, fits);
    }
    return shape.empty() ? pattern == "scalar"
                         : std::ranges::any_of(shape, [&](int64_t length) { return fits(pattern, length); });
}

std::string withPlainTimes(std::string text) {
    for (const std::string_view times : {" × ", "×"}) {
        for (size_t at = text.find(times); at != std::string::npos; at = text.find(times, at)) {
            text.replace(at, times.size(), "x");
        }
    }
    return text;
}

} // namespace

std::string shortTypeName(const Weight& weight) {
    const std::string_view code = elementType(weight.values->dtype()).safetensors;
    const std::string name = weight.isQuantized() || code.empty() ? weight.typeName() : lowerCase(code);
    const size_t detail = std::min({name.find("_packed"), name.find("_scaled"), name.find("_e")});
    return name.substr(name.starts_with("llm_") ? 4 : 0, detail);
}

WeightFilter::WeightFilter(std::string_view text) {
    for (std::string word : split(withPlainTimes(lowerCase(text)), ' ')) {
        const bool isNegated = word.starts_with('-');
        word.erase(0, isNegated ? 1 : 0);
        const bool looksLikeShape = contains(word, "x") && word.find_first_not_of("0123456789x*") == std::string::npos;
        Field field = looksLikeShape ? Field::NameOrShape : Field::Name;
        for (const auto& [prefix, named] : {std::pair{"shape:", Field::Dimensions},
                                            {"type:", Field::Type},
                                            {"role:", Field::Role},
                                            {"part:", Field::Part}}) {
            if (word.starts_with(prefix)) {
                field = named;
                word.erase(0, word.find(':') + 1);
            }
        }
        if (field == Field::Dimensions) {
            std::ranges::replace(word, ',', 'x');
        }
        if (!word.empty()) {
            terms_.push_back({field, word, isNegated});
        }
    }
}

bool WeightFilter::matches(const Term& term, const Weight& weight) {
    const bool isShape = term.field == Field::Dimensions || term.field == Field::NameOrShape;
    if (isShape && matchesShape(term.pattern, weight.values->shape())) {
        return true;
    }
    switch (term.field) {
    case Field::Dimensions:
        return false;
    case Field::Type:
        // Only from the start, since float16 is a part of bfloat16.
        return matchesGlob(term.pattern + "*", weight.typeName()) ||
               matchesGlob(term.pattern + "*", shortTypeName(weight));
    case Field::Role:
        return roleName(weight.role).starts_with(term.pattern);
    case Field::Part:
        return contains("." + nameOfPart(weight.part), "." + term.pattern);
    default:
        return matchesAnywhere(term.pattern, lowerCase(weight.name));
    }
}

bool WeightFilter::matches(const Weight& weight) const {
    return std::ranges::all_of(terms_, [&](const Term& term) { return matches(term, weight) != term.isNegated; });
}

} // namespace ws
