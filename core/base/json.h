#pragma once

#include <nlohmann/json.hpp>

#include <filesystem>
#include <optional>

namespace ws {

/// Keeps the order of keys, for files that people read. Looking a key up takes linear time.
using Json = nlohmann::ordered_json;
/// For documents that may hold a hundred thousand keys.
using SortedJson = nlohmann::json;

/// Parses an object, also with a byte-order mark or the NaN and Infinity that Python writes.
/// `what` completes "<path>: <what> is not valid JSON".
template <typename Document>
Document parseJsonObject(std::string_view text, const std::filesystem::path& path, std::string_view what = "the file");

/// The first half of any parse: checks the limits, and takes out what Python and editors add to JSON.
std::string toStrictJson(std::string text, const std::filesystem::path& path, std::string_view what);
[[noreturn]] void failAsInvalidJson(const std::filesystem::path& path, std::string_view what, std::string_view cause);

/// Indented text with a final newline. NaN and Infinity that were parsed come back as they were.
std::string jsonText(const Json& document);

/// Null unless `object` is an object that has `key`.
template <typename Document>
const Document* member(const Document& object, const char* key) {
    const auto found = object.find(key);
    return found == object.end() ? nullptr : &*found;
}

/// Empty unless it is an integer from 0 to the largest int64_t.
template <typename Document>
std::optional<int64_t> asSize(const Document* value) {
    if (value == nullptr || !value->is_number_integer() || value->template get<int64_t>() < 0) {
        return std::nullopt;
    }
    return value->template get<int64_t>();
}

template <typename Document>
std::optional<std::vector<int64_t>> asSizes(const Document* value) {
    if (value == nullptr || !value->is_array()) {
        return std::nullopt;
    }
    std::vector<int64_t> sizes;
    for (const Document& item : *value) {
        const auto size = asSize(&item);
        if (!size) {
            return std::nullopt;
        }
        sizes.push_back(*size);
    }
    return sizes;
}

template <typename Document>
std::optional<double> asNumber(const Document* value) {
    return value != nullptr && value->is_number() ? std::optional(value->template get<double>()) : std::nullopt;
}

template <typename Document>
bool isTrue(const Document* value) {
    return value != nullptr && value->is_boolean() && value->template get<bool>();
}

/// Empty unless it is a string.
template <typename Document>
std::string asText(const Document* value) {
    return value != nullptr && value->is_string() ? value->template get<std::string>() : std::string();
}

} // namespace ws
