#include "base/json.h"

#include "base/error.h"

#include <array>

namespace ws {
namespace {

// Copying and printing a document recurse.
constexpr int depthLimit = 100;

// JSON has no such numbers, so they travel through the document as marked strings.
constexpr std::array<std::string_view, 3> pythonNumbers{"-Infinity", "Infinity", "NaN"};

std::string marked(std::string_view number) {
    return fmt::format(R"("\u0000python:{}")", number);
}

/// Marks Python's numbers and checks the depth, in one pass over everything outside strings.
std::string toStrictJson(std::string_view text, const std::filesystem::path& path, std::string_view what) {
    std::string strict;
    size_t copied = 0;
    int depth = 0;
    bool inString = false;
    for (size_t index = 0; index < text.size(); ++index) {
        const char character = text[index];
        if (inString) {
            index += character == '\\' ? 1 : 0;
            inString = character != '"';
        } else if (character == '"') {
            inString = true;
        } else if (character == '{' || character == '[') {
            if (++depth > depthLimit) {
                failAt(path, "{} nests deeper than {} levels; check that it is the right file.", what, depthLimit);
            }
        } else if (character == '}' || character == ']') {
            --depth;
        } else if (character == '-' || character == 'I' || character == 'N') {
            for (const std::string_view number : pythonNumbers) {
                if (text.substr(index).starts_with(number)) {
                    strict.append(text.substr(copied, index - copied)).append(marked(number));
                    copied = index + number.size();
                    index = copied - 1;
                    break;
                }
            }
        }
    }
    return strict.append(text.substr(copied));
}

} // namespace

template <typename Document>
Document parseJsonObject(std::string_view text, const std::filesystem::path& path, std::string_view what) {
    if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
        failAt(path, "{} is saved as UTF-16; save it as UTF-8.", what);
    }
    Document document;
    try {
        document = Document::parse(toStrictJson(text, path, what));
    } catch (const nlohmann::json::exception& problem) {
        constexpr size_t longestCause = 160;
        const std::string_view cause = problem.what();
        failAt(path, "{} is not valid JSON ({}); mend it or fetch it again.", what,
               cause.substr(cause.find("] ") + 2, longestCause));
    }
    if (!document.is_object()) {
        failAt(path, "{} is not a JSON object; check that it is the right file.", what);
    }
    return document;
}

template Json parseJsonObject<Json>(std::string_view, const std::filesystem::path&, std::string_view);
template SortedJson parseJsonObject<SortedJson>(std::string_view, const std::filesystem::path&, std::string_view);

std::string jsonText(const Json& document) {
    std::string text = document.dump(2, ' ', false, Json::error_handler_t::replace);
    for (const std::string_view number : pythonNumbers) {
        const std::string mark = marked(number);
        for (size_t at = text.find(mark); at != std::string::npos; at = text.find(mark, at)) {
            text.replace(at, mark.size(), number);
        }
    }
    return text + "\n";
}

} // namespace ws
