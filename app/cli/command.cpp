#include "command.h"

#include "base/error.h"
#include "base/text.h"

namespace ws::cli {
namespace {

template <typename Parse>
auto parsed(const Arguments& arguments, const std::string& name, const char* kind, const Parse& parse) {
    const auto value = parse(arguments.text(name));
    if (!value && arguments.has(name)) {
        fail<UsageError>("{} takes {}, not '{}'.", name, kind, arguments.text(name));
    }
    return value;
}

} // namespace

bool Option::isInput() const {
    return !isOutput() && (valueName.starts_with("FILE") || isOneOf(valueName, {"PATH", "ADAPTER", "DIR"}));
}

std::string Option::choiceFor(const std::string& typed) const {
    const auto found =
        std::ranges::find_if(choices, [&](const std::string& choice) { return isSameName(typed, choice); });
    return found != choices.end() && std::ranges::count(choices, typed) == 0 ? *found : typed;
}

std::vector<std::string> Arguments::list(const std::string& name) const {
    return has(name) ? given_.at(name) : std::vector<std::string>();
}

std::string Arguments::text(const std::string& name, const std::string& fallback) const {
    return has(name) ? given_.at(name).back() : fallback;
}

std::optional<int64_t> Arguments::integer(const std::string& name) const {
    return parsed(*this, name, "a whole number", [](std::string_view text) { return parseCount(text); });
}

std::optional<double> Arguments::number(const std::string& name) const {
    return parsed(*this, name, "a number", parseNumber);
}

std::optional<double> Arguments::norm(const std::string& name) const {
    return parsed(*this, name, "a number such as 1, L2 or inf", parseNorm);
}

std::optional<int64_t> Arguments::bytes(const std::string& name, int64_t bareUnit, Kilo kilo) const {
    return parsed(*this, name, "a size such as 700MB or 24 GiB",
                  [&](std::string_view text) { return parseBytes(text, bareUnit, kilo); });
}

} // namespace ws::cli
