#include "base/fast_json.h"

#include "base/json.h"
#include "base/text.h"

namespace ws {

FastJson::FastJson(std::string text, const std::filesystem::path& path, std::string_view what) {
    text = toStrictJson(std::move(text), path, what);
    simdjson::dom::parser parser;
    simdjson::dom::element parsed;
    if (const simdjson::error_code error = parser.parse_into_document(document_, text).get(parsed)) {
        const std::string_view cause = simdjson::error_message(error);
        failAsInvalidJson(path, what, lowerCase(cause.substr(0, cause.find_first_of(".:"))));
    }
    if (parsed.get(root_) != simdjson::SUCCESS) {
        failAsInvalidJson(path, what, "it is not a JSON object");
    }
}

} // namespace ws
