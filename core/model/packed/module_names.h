#pragma once

// A quantization config names modules as a runtime has them in memory, which is not always as the file has them.

#include "model/model.h"

#include <set>

namespace ws {

/// The words that classes put before a base model's names, and that runtimes add, remove and reorder.
class NamePrefixes {
public:
    explicit NamePrefixes(const Model& model);

    /// "layers.0.mlp" for "language_model.model.layers.0.mlp".
    std::string strip(std::string name) const;
    /// Each ends in a dot.
    const std::set<std::string>& words() const { return words_; }
    /// The names that a module may have in memory, that in the file first.
    std::vector<std::string> variantsOf(const std::string& module) const;

private:
    std::set<std::string> words_;
    /// Those that a class may put before a name that has lost its own.
    std::set<std::string> added_;
};

/// What a runtime must be told to leave alone. It packs every other linear layer, whatever the file holds for it.
struct WholeModules {
    explicit WholeModules(const Model& model);

    /// Towers and projectors of which nothing is packed, such as "vision_tower". Their layers may have any names.
    std::set<std::string> towers;
    std::vector<std::string> inTowers;
    std::vector<std::string> others;
    /// A tied head is not in the file, so in a family without a description it may have any of the usual names.
    /// These are their endings, without any that a packed module has too.
    std::vector<std::string> possibleHeads;
    /// One that transformers renames, so that no list can name it. Empty if there is none.
    std::string renamed;
};

[[noreturn]] void failAsRenamed(const Model& model, const std::string& module, std::string_view advice);

} // namespace ws
