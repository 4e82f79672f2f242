#pragma once

#include <charconv>
#include <fmt/format.h>
#include <string>

namespace ws {

/// The shortest decimal that gives the float back: 1e-05, and not 9.999999747378752e-06.
inline double asWritten(float value) {
    const std::string text = fmt::format("{}", value);
    double number = 0;
    std::from_chars(text.data(), text.data() + text.size(), number);
    return number;
}

} // namespace ws
