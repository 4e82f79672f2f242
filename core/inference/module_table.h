#pragma once

// Finds a model's tensors by their use in the network, whatever its format calls them.

#include "architecture/architecture.h"
#include "inference/module.h"
#include "model/model.h"

namespace ws {

/// A use is the name that the description's `uses` gives a row, or else its part, such as "attention.query". A row of
/// no block goes by its own name. Each module is taken once, so that what nothing uses can be refused.
class ModuleTable {
public:
    /// In place of a layer's number, for the modules before and after the layers.
    static constexpr int64_t outside = -1;

    /// Refuses a tensor of the main model that has no row, or another shape than its row's.
    ModuleTable(const Model& model, Architecture architecture, Naming naming);

    const Architecture& architecture() const { return architecture_; }
    Naming naming() const { return naming_; }
    /// Equal keys hold the same values.
    const Key& key() const { return key_; }

    /// Of the row with this name in transformers.
    std::string useOf(const std::string& rowName) const;
    bool has(const std::string& use, int64_t layer, std::optional<int64_t> expert = std::nullopt) const;
    /// Refuses a module that is missing, and a bias that is missing or has no place.
    Module take(const std::string& use, int64_t layer, std::optional<int64_t> expert = std::nullopt);
    /// Whether the description gives the layer such a module.
    bool describes(const std::string& use, int64_t layer) const { return rowFor(use, layer) != nullptr; }

    /// Those taken since the last call.
    std::vector<Module> collect() { return std::exchange(taken_, {}); }
    void requireAllTaken() const;

private:
    using Place = std::tuple<int64_t, std::string, std::optional<int64_t>>;

    struct Entry {
        Module module;
        const TensorRow* row = nullptr;
        std::string name; ///< Of any of its tensors
        std::string biasName;
    };

    void add(const Weight& weight, size_t position);
    void requireShape(const Weight& weight, const TensorMatch& match, bool isTransposed) const;
    const TensorRow* rowFor(const std::string& use, int64_t layer) const;

    Architecture architecture_;
    Naming naming_;
    std::map<const TensorRow*, std::string> uses_;
    std::map<Place, Entry> entries_;
    std::vector<Module> taken_;
    Key key_;
};

} // namespace ws
