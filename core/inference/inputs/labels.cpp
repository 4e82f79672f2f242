#include "base/error.h"
#include "base/text.h"
#include "inference/inputs/examples.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <set>
#include <utility>

namespace ws {
namespace {

/// Spreadsheets change the case of TRUE, and folders have underscores for spaces.
std::string looseName(std::string_view name) {
    std::string loose = lowerCase(name.substr(std::min(name.find_first_not_of(' '), name.size())));
    std::ranges::replace(loose, '_', ' ');
    return loose;
}

/// Also as a column of floats is saved, such as "1.0", "1,0" or "1.0e+00".
std::optional<int64_t> wholeNumberIn(std::string label) {
    // Three digits after a comma may be thousands.
    if (const size_t comma = label.find(','); comma != std::string::npos && label.size() - comma != 4) {
        label[comma] = '.';
    }
    double number = -1;
    const char* end = label.data() + label.size();
    const bool isNumber = std::from_chars(label.data(), end, number).ptr == end;
    return isNumber && number >= 0 && number <= INT32_MAX && number == std::floor(number)
               ? std::optional(static_cast<int64_t>(number))
               : std::nullopt;
}

class ClassNames {
public:
    explicit ClassNames(const std::vector<std::string>& classes) {
        for (int64_t index = 0; const std::string& name : classes) {
            exact_[name].insert(index);
            loose_[looseName(name)].insert(index);
            // ImageNet's names are lists, such as "tench, Tinca tinca".
            for (const std::string& part : split(name, ',')) {
                parts_[looseName(part)].insert(index);
            }
            ++index;
        }
    }

    std::set<int64_t> classesNamed(const std::string& label) const {
        for (const Index* names : {&exact_, &loose_, &parts_}) {
            if (const auto found = names->find(names == &exact_ ? label : looseName(label)); found != names->end()) {
                return found->second;
            }
        }
        return {};
    }

private:
    using Index = std::map<std::string, std::set<int64_t>>;

    Index exact_;
    Index loose_;
    Index parts_;
};

} // namespace

std::vector<int64_t> classesOfLabels(const Examples& examples, const std::vector<std::string>& classes) {
    constexpr size_t longestShown = 60;
    const ClassNames names(classes);
    // Names may be numbers too, as with ratings from 1 to 5. They count as names unless some label is an index only.
    const bool areIndices = std::ranges::any_of(examples.items, [&](const Example& example) {
        const std::optional<int64_t> number = wholeNumberIn(example.label);
        return number && *number < std::ssize(classes) && names.classesNamed(example.label).empty() &&
               names.classesNamed(std::to_string(*number)).empty();
    });
    std::vector<int64_t> found;
    found.reserve(examples.items.size());
    for (const Example& example : examples.items) {
        const std::optional<int64_t> number = wholeNumberIn(example.label);
        std::set<int64_t> candidates = names.classesNamed(example.label);
        if (number && areIndices) {
            candidates = std::cmp_less(*number, classes.size()) ? std::set{*number} : std::set<int64_t>();
        } else if (number && candidates.empty()) {
            candidates = names.classesNamed(std::to_string(*number));
        }
        if (candidates.size() != 1) {
            failAt(examples.source, "{} '{}' {}; use an index from 0 to {}, or one of the names {}.",
                   example.line > 0 ? fmt::format("in line {}, the label", example.line) : "the subfolder",
                   asUtf8(example.label.substr(0, longestShown)),
                   candidates.empty() ? "is none of the model's classes" : "names several of the model's classes",
                   classes.size() - 1, listSome(classes));
        }
        found.push_back(*candidates.begin());
    }
    return found;
}

} // namespace ws
