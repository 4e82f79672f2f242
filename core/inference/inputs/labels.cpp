#include "base/error.h"
#include "base/text.h"
#include "inference/inputs/examples.h"

#include <map>
#include <set>

namespace ws {
namespace {

/// Spreadsheets change the case of TRUE, and folders have underscores for spaces.
std::string looseName(std::string_view name) {
    std::string loose = lowerCase(name.substr(std::min(name.find_first_not_of(' '), name.size())));
    std::ranges::replace(loose, '_', ' ');
    return loose;
}

/// Also as a column of floats is saved, such as "1.0".
std::optional<int64_t> indexIn(std::string_view label, size_t classes) {
    const size_t point = std::min(label.find_first_of(".,"), label.size());
    const std::optional<int64_t> index = parseSize(label.substr(0, point));
    const bool isWhole = label.find_first_not_of('0', point + 1) == std::string_view::npos;
    return index && isWhole && std::cmp_less(*index, classes) ? index : std::nullopt;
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
        return indexIn(example.label, classes.size()) && names.classesNamed(example.label).empty() &&
               names.classesNamed(example.label.substr(0, example.label.find_first_of(".,"))).empty();
    });
    std::vector<int64_t> found;
    found.reserve(examples.items.size());
    for (const Example& example : examples.items) {
        const std::optional<int64_t> number = indexIn(example.label, SIZE_MAX);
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
