#include "command.h"

#include "base/error.h"
#include "base/text.h"

#include <charconv>

namespace ws::cli {
namespace {

template <typename Number>
std::optional<Number> parsed(const Arguments& arguments, const std::string& name, const char* kind) {
    if (!arguments.has(name)) {
        return std::nullopt;
    }
    const std::string text = arguments.text(name);
    Number number{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc() || end != text.data() + text.size()) {
        fail<UsageError>("{} takes {}, not '{}'.", name, kind, text);
    }
    return number;
}

} // namespace

bool Option::isInput() const {
    return !isOutput() && (valueName.starts_with("FILE") || isOneOf(valueName, {"PATH", "ADAPTER", "DIR"}));
}

std::vector<std::string> Arguments::list(const std::string& name) const {
    return has(name) ? given_.at(name) : std::vector<std::string>();
}

std::string Arguments::text(const std::string& name, const std::string& fallback) const {
    return has(name) ? given_.at(name).back() : fallback;
}

std::optional<int64_t> Arguments::integer(const std::string& name) const {
    return parsed<int64_t>(*this, name, "a whole number");
}

std::optional<double> Arguments::number(const std::string& name) const {
    return parsed<double>(*this, name, "a number");
}

} // namespace ws::cli
