#include "base/text.h"
#include "formats/folder_names.h"
#include "formats/format.h"
#include "formats/gguf/original_shapes.h"
#include "formats/gguf/reader.h"
#include "formats/shards.h"

namespace ws {

void completeGgufSet(Job& job, Checkpoint& checkpoint) {
    Container& container = checkpoint.container;
    const int64_t parts = asSize(ggufValue(container, "split.count")).value_or(1);
    if (parts <= 1) {
        return;
    }
    const fs::path given = container.weightFiles.front()->path();
    const std::optional<NumberedName> numbered = NumberedName::parse(given.filename().string());
    if (!numbered || numbered->count != parts) {
        container.damage.push_back(fmt::format("{}: it is one of {} parts, and its name does not lead to the others; "
                                               "name each as <model>-00001-of-{:05}.gguf.",
                                               given.string(), parts, parts));
        return;
    }
    const std::optional<int64_t> promised = asSize(ggufValue(container, "split.tensors.count"));
    Checkpoint set;
    set.container.path = container.path;
    set.container.warnings = container.warnings;
    std::vector<Property> first;
    std::vector<std::string> missing;
    for (int64_t part = 0; part < parts; ++part) {
        const fs::path path = given.parent_path() / numbered->nameOf(part + 1);
        if (isMissing(path)) {
            missing.push_back(path.filename().string());
        } else if (readFileOfSet(job, path, set) && (asSize(ggufValue(set.container, "split.no")) != part ||
                                                     asSize(ggufValue(set.container, "split.count")) != parts)) {
            failAt(path, "it is not part {} of {}, as its name says; download the parts again.", part + 1, parts);
        }
        // Only the first part has the model's metadata.
        if (part == 0) {
            first.swap(set.container.properties);
        }
        set.container.properties.clear();
    }
    set.container.format = container.format;
    set.container.properties = std::move(first);
    restoreOriginalShapes(set);
    noteMissingShards(set.container, given, missing);
    if (set.container.damage.empty() && promised && *promised != std::ssize(set.tensors)) {
        set.container.damage.push_back(fmt::format("{}: its parts hold {} tensors and promise {}; download them again.",
                                                   given.string(), set.tensors.size(), *promised));
    }
    checkpoint = std::move(set);
}

} // namespace ws
