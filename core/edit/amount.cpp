#include "edit/amount.h"

#include "base/error.h"
#include "base/text.h"
#include "base/typed_values.h"

#include <cmath>

namespace ws {

Amount Amount::parse(std::string_view text) {
    std::string decimal(text.substr(0, text.find_last_not_of(' ') + 1));
    if (decimal.ends_with('%')) {
        decimal.pop_back();
        // Moving the decimal point in the text gives "7%" the very double that "0.07" has.
        decimal = decimal.substr(0, decimal.find_last_not_of(' ') + 1) + "e-2";
    } else if (const std::optional<int64_t> count = parseCount(text, Kilo::Decimal);
               count && !contains(lowerCase(text), "e")) {
        return {*count};
    }
    if (const std::optional<double> fraction = parseNumber(decimal);
        fraction && (contains(text, ".") || contains(text, "%"))) {
        return {*fraction};
    }
    fail<UsageError>("'{}' is not an amount; write a fraction such as 0.5 or 50%, or a count such as 1000.", text);
}

void Amount::validate() const {
    const double* fraction = std::get_if<double>(&value);
    if (fraction != nullptr ? std::isnan(*fraction) || *fraction < 0 || *fraction > 1 : std::get<int64_t>(value) < 0) {
        fail<UsageError>("The amount {} is out of range; use 0 to 100%, or a count from 0.", text());
    }
}

int64_t Amount::of(int64_t entries) const {
    const double* fraction = std::get_if<double>(&value);
    return fraction != nullptr ? std::llrint(*fraction * static_cast<double>(entries)) : std::get<int64_t>(value);
}

int64_t Amount::within(int64_t entries, std::string_view owner, std::string_view things) const {
    if (of(entries) > entries) {
        fail("{} cannot lose {} {}, since only {} are left; use a smaller amount.", owner, formatCount(of(entries)),
             things, formatCount(entries));
    }
    return of(entries);
}

Key Amount::key() const {
    return std::visit([&](auto number) { return makeKey("amount", value.index(), number); }, value);
}

std::string Amount::text() const {
    const double* fraction = std::get_if<double>(&value);
    return fraction != nullptr ? fmt::format("{:.6g}%", *fraction * 100) : formatCount(std::get<int64_t>(value));
}

} // namespace ws
