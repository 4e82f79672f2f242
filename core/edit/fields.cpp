#include "edit/fields.h"

#include <bit>
#include <charconv>

namespace ws {

Fields::Fields(const Json& object) : object_(object) {
    if (!object.is_object()) {
        fail("it is not a JSON object; write it in braces.");
    }
}

const Json* Fields::take(const char* key, bool (Json::*hasType)() const noexcept, const char* typeName) {
    read_.insert(key);
    const Json* value = member(object_, key);
    if (value != nullptr && !(value->*hasType)()) {
        fail("\"{}\" has the wrong type; make it {}.", key, typeName);
    }
    return value;
}

std::optional<bool> Fields::flag(const char* key) {
    const Json* value = take(key, &Json::is_boolean, "true or false");
    return value != nullptr ? std::optional(value->get<bool>()) : std::nullopt;
}

std::optional<int64_t> Fields::integer(const char* key) {
    const Json* value = take(key, &Json::is_number_integer, "a whole number");
    if (value != nullptr && value->is_number_unsigned() && !asSize(value)) {
        fail("\"{}\" is too large; make it smaller.", key);
    }
    return value != nullptr ? std::optional(value->get<int64_t>()) : std::nullopt;
}

std::optional<double> Fields::number(const char* key) {
    const Json* value = take(key, &Json::is_number, "a number");
    return value != nullptr ? std::optional(value->get<double>()) : std::nullopt;
}

std::optional<double> Fields::anyFloat(const char* key) {
    if (const Json* value = member(object_, key); value != nullptr && value->is_number_integer()) {
        requireExactAsDouble(value->dump());
    }
    const std::string word = asText(member(object_, key));
    return word == "inf" || word == "-inf" || word == "nan" ? std::stod(text(key).value_or(word)) : number(key);
}

std::optional<std::string> Fields::text(const char* key) {
    const Json* value = take(key, &Json::is_string, "a string");
    return value != nullptr ? std::optional(asText(value)) : std::nullopt;
}

const Json* Fields::list(const char* key) {
    return take(key, &Json::is_array, "a list");
}

const Json* Fields::object(const char* key) {
    return take(key, &Json::is_object, "an object");
}

std::vector<std::string> Fields::texts(const char* key) {
    const Json* items = list(key);
    if (items == nullptr) {
        return {};
    }
    if (!std::all_of(items->begin(), items->end(), [](const Json& item) { return item.is_string(); })) {
        fail("\"{}\" has the wrong type; make it a list of strings.", key);
    }
    return items->get<std::vector<std::string>>();
}

Selection Fields::selection() {
    return {texts("only"), texts("skip")};
}

CalibrationSettings Fields::calibration() {
    const std::string path = text("text").value_or("");
    return {path, integer("context"), !flag("own_text").value_or(path.empty()), text("table").value_or(""),
            text("images").value_or("")};
}

void Fields::requireAllRead() const {
    for (const auto& item : object_.items()) {
        if (!read_.contains(item.key())) {
            fail("\"{}\" is not known here; check its spelling, or update Weightscope.", item.key());
        }
    }
}

void requireExactAsDouble(std::string_view text) {
    const std::string_view digits = text.substr(text.starts_with('-') ? 1 : 0);
    uint64_t magnitude = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), magnitude);
    const int significantBits = 64 - std::countl_zero(magnitude) - std::countr_zero(magnitude);
    if (error == std::errc() && end == digits.end() && significantBits > std::numeric_limits<double>::digits) {
        fail<UsageError>("The value {} would be rounded, since it needs more than 53 bits; choose a smaller one.",
                         text);
    }
}

void writeAmount(Json& object, const Amount& amount) {
    // Two keys, since many JSON tools would turn the fraction 1.0 into the count 1.
    const char* key = std::holds_alternative<double>(amount.value) ? "fraction" : "count";
    std::visit([&](auto number) { object[key] = number; }, amount.value);
}

void writeCalibration(Json& object, const CalibrationSettings& settings) {
    if (!settings.path().empty()) {
        object[!settings.table.empty() ? "table" : !settings.images.empty() ? "images" : "text"] = settings.path();
    }
    if (settings.text.empty() == settings.isTextOnly) {
        object["own_text"] = !settings.isTextOnly;
    }
    if (settings.context) {
        object["context"] = *settings.context;
    }
}

void writeSelection(Json& object, const Selection& selection) {
    if (!selection.only.empty()) {
        object["only"] = selection.only;
    }
    if (!selection.skip.empty()) {
        object["skip"] = selection.skip;
    }
}

} // namespace ws
