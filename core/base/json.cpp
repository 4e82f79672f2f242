#include "base/json.h"

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"

#include <array>
#include <unordered_map>

namespace ws {
namespace {

// JSON has no such numbers, so the document holds them as marked strings.
constexpr std::array<std::string_view, 3> pythonNumbers{"-Infinity", "Infinity", "NaN"};

std::string marked(std::string_view number) {
    return fmt::format(R"("\u0000python:{}")", number);
}

std::string_view pythonNumberAt(std::string_view text) {
    const auto* found = std::ranges::find_if(pythonNumbers, [&](auto number) { return text.starts_with(number); });
    return found == pythonNumbers.end() ? "" : *found;
}

/// The position of the quote that closes the string opened at `index`, or one past the text.
size_t endOfString(std::string_view text, size_t index) {
    for (bool isEscaped = true; isEscaped;) {
        index = text.find('"', index + 1);
        if (index == std::string_view::npos) {
            return text.size();
        }
        isEscaped = (index - text.find_last_not_of('\\', index - 1)) % 2 == 0;
    }
    return index;
}

/// Checks the limits, in one pass over everything outside strings. Returns how many of Python's numbers there are.
int64_t survey(std::string_view text, const std::filesystem::path& path, std::string_view what) {
    int depth = 0;
    int64_t values = 0;
    int64_t objects = 0;
    int64_t numbers = 0;
    for (size_t index = 0; index < text.size(); ++index) {
        switch (text[index]) {
        case '"':
            index = endOfString(text, index);
            continue;
        case '{':
            ++objects;
            [[fallthrough]];
        case '[':
            ++depth;
            [[fallthrough]];
        case ',':
            ++values;
            break;
        case '}':
        case ']':
            depth = std::max(depth - 1, 0);
            continue;
        case 'I':
        case 'N':
            ++numbers;
            continue;
        default:
            continue;
        }
        if (depth > limits::jsonDepth) {
            failAt(path, "{} nests deeper than the limit of {} levels; check that it is the right file.", what,
                   limits::jsonDepth);
        }
        // A header has an object for each tensor, one for its metadata, and itself.
        if (values > limits::jsonValues || objects > limits::tensors + 2) {
            failAt(path, "{} passes the limit of {} values or {} tensors; check that it is the right file.", what,
                   formatCount(limits::jsonValues), formatCount(limits::tensors));
        }
    }
    return numbers;
}

std::string withNumbersMarked(std::string_view text) {
    std::string strict;
    size_t copied = 0;
    for (size_t index = 0; index < text.size(); ++index) {
        if (text[index] == '"') {
            index = endOfString(text, index);
        } else if (const std::string_view number = pythonNumberAt(text.substr(index)); !number.empty()) {
            strict.append(text.substr(copied, index - copied)).append(marked(number));
            copied = index + number.size();
            index = copied - 1;
        }
    }
    return strict.append(text.substr(copied));
}

/// Builds a document that keeps its keys' order. The library's own builder searches all the keys for each new one,
/// which takes seconds for a classifier's 21,000 labels.
class OrderedBuilder final : public nlohmann::json_sax<Json> {
public:
    explicit OrderedBuilder(Json& root) : next_(&root) {}

    bool null() override { return add(nullptr); }
    bool boolean(bool value) override { return add(value); }
    bool number_integer(int64_t value) override { return add(value); }
    bool number_unsigned(uint64_t value) override { return add(value); }
    bool number_float(double value, const std::string& /*text*/) override { return add(value); }
    bool string(std::string& value) override { return add(std::move(value)); }
    bool binary(binary_t& /*value*/) override { return false; }
    bool start_object(size_t /*size*/) override { return open(Json::object()); }
    bool start_array(size_t /*size*/) override { return open(Json::array()); }
    bool end_object() override { return close(); }
    bool end_array() override { return close(); }

    bool key(std::string& name) override {
        auto& members = open_.back().container->get_ref<Json::object_t&>();
        const auto [known, isNew] = open_.back().positions.emplace(name, std::ssize(members));
        if (isNew) {
            members.emplace_back(name, nullptr);
        }
        next_ = &members.begin()[known->second].second;
        return true;
    }

    bool parse_error(size_t /*position*/, const std::string& /*token*/, const Json::exception& problem) override {
        throw Json::exception(problem);
    }

private:
    struct Open {
        Json* container;
        std::unordered_map<std::string, ptrdiff_t> positions{};
    };

    bool add(Json value) {
        next_ = !open_.empty() && open_.back().container->is_array() ? &open_.back().container->emplace_back() : next_;
        *next_ = std::move(value);
        return true;
    }

    bool open(Json container) {
        add(std::move(container));
        open_.push_back({next_});
        return true;
    }

    bool close() {
        open_.pop_back();
        return true;
    }

    Json* next_;
    std::vector<Open> open_;
};

void parseInto(SortedJson& document, const std::string& text) {
    document = SortedJson::parse(text);
}

void parseInto(Json& document, const std::string& text) {
    OrderedBuilder builder(document);
    Json::sax_parse(text, &builder);
}

} // namespace

std::string toStrictJson(std::string text, const std::filesystem::path& path, std::string_view what) {
    if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
        failAt(path, "{} is saved as UTF-16; save it as UTF-8.", what);
    }
    if (text.starts_with(byteOrderMark)) {
        text.erase(0, byteOrderMark.size());
    }
    if (text.starts_with("version https://git-lfs")) {
        failAt(path, "{} is a Git LFS pointer; run `git lfs pull` to fetch it.", what);
    }
    const int64_t numbers = survey(text, path, what);
    if (numbers > limits::tensors) {
        failAsInvalidJson(path, what, "it is full of letters outside any string");
    }
    return numbers > 0 ? withNumbersMarked(text) : std::move(text);
}

void failAsInvalidJson(const std::filesystem::path& path, std::string_view what, std::string_view cause) {
    failAt(path, "{} is not valid JSON ({}); mend it or fetch it again.", what, cause);
}

template <typename Document>
Document parseJsonObject(std::string_view text, const std::filesystem::path& path, std::string_view what) {
    Document document;
    try {
        parseInto(document, toStrictJson(std::string(text), path, what));
    } catch (const nlohmann::json::exception& problem) {
        constexpr size_t longestCause = 160;
        const std::string_view cause = problem.what();
        failAsInvalidJson(path, what, cause.substr(cause.find("] ") + 2, longestCause));
    }
    if (!document.is_object()) {
        failAsInvalidJson(path, what, "it is not a JSON object");
    }
    return document;
}

template Json parseJsonObject<Json>(std::string_view, const std::filesystem::path&, std::string_view);
template SortedJson parseJsonObject<SortedJson>(std::string_view, const std::filesystem::path&, std::string_view);

std::string jsonText(const Json& document) {
    std::string text = document.dump(2, ' ', false, Json::error_handler_t::replace);
    for (const std::string_view number : pythonNumbers) {
        const std::string mark = marked(number);
        std::string restored;
        size_t copied = 0;
        for (size_t at = text.find(mark); at != std::string::npos; at = text.find(mark, copied)) {
            restored.append(text, copied, at - copied).append(number);
            copied = at + mark.size();
        }
        text = restored.append(text, copied);
    }
    return text + "\n";
}

} // namespace ws
