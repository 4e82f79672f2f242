#include "edit/amount.h"

#include "base/error.h"
#include "base/text.h"

#include <charconv>
#include <cmath>

namespace ws {
namespace {

template <typename Number>
bool parseWhole(std::string_view text, Number& number) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    return error == std::errc() && end == text.data() + text.size();
}

} // namespace

Amount Amount::parse(std::string_view text) {
    double fraction = 0;
    int64_t count = 0;
    // Moving the decimal point in the text gives "7%" the very double that "0.07" has.
    const std::string decimal =
        text.ends_with('%') ? std::string(text.substr(0, text.size() - 1)) + "e-2" : std::string(text);
    if (parseWhole(text, count)) {
        return {count};
    }
    if ((contains(text, ".") || text.ends_with('%')) && parseWhole(decimal, fraction)) {
        return {fraction};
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
