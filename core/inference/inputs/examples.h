#pragma once

// What a classifier or an embedding model is run on.

#include "base/file.h"
#include "base/job.h"

namespace ws {

enum class ExampleKind : uint8_t { Texts, Pictures };

struct Example {
    std::string input; ///< A text, or a picture's path within the folder
    std::string label; ///< As it is written. Either all examples have one, or none.
    int64_t line = 0;  ///< Where its row starts in a table
};

/// There is at least one.
struct Examples {
    ExampleKind kind;
    fs::path source;
    std::vector<Example> items{};
    Key key{}; ///< Of the inputs

    bool hasLabels() const { return !items.front().label.empty(); }
    int64_t size() const { return std::ssize(items); }
    fs::path pathOf(int64_t picture) const { return source / items[static_cast<size_t>(picture)].input; }

    /// At most so many, from all over, since examples are often sorted by label.
    Examples evenlySpaced(int64_t most) const {
        Examples some{kind, source, {}, makeKey("spaced", key, most)};
        for (int64_t index = 0, count = std::min(most, size()); index < count; ++index) {
            some.items.push_back(items[static_cast<size_t>(index * size() / count)]);
        }
        return some;
    }
};

/// In table.cpp. CSV, TSV or JSON lines, told by the content, with a column `text` or `sentence` and perhaps `label`.
Examples readTable(const Job& job, const fs::path& path);
/// In pictures.cpp. Lists the pictures, whose subfolders are their labels, and decodes none.
Examples readPictureFolder(const Job& job, const fs::path& folder);

inline Examples readExamples(const Job& job, ExampleKind kind, const fs::path& path) {
    return kind == ExampleKind::Texts ? readTable(job, path) : readPictureFolder(job, path);
}

/// In labels.cpp. The class of each example's label, which is one of the names or else an index.
std::vector<int64_t> classesOfLabels(const Examples& examples, const std::vector<std::string>& classes);

} // namespace ws
