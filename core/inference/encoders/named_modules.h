#pragma once

#include "inference/module.h"
#include "model/model.h"

namespace ws {

/// Finds the tensors that a description has no rows for, by their names without the base model's. What is taken is
/// dropped from the model, so that a `ModuleTable` gets the rest.
class NamedModules {
public:
    enum class Bias : uint8_t { Absent, Present };

    /// Gives the model's weights the names that transformers does on loading.
    NamedModules(Model& model, const std::string& base);

    bool has(const std::string& module) const { return positions_.contains(module + ".weight"); }
    /// Refuses a tensor that is missing, or of another shape. A length of 0 stands for any.
    Module takeParameter(const std::string& name, const Shape& shape);
    Module take(const std::string& module, const Shape& shape, Bias bias);
    /// Those that the model's output does not depend on.
    void dropMatching(const Json& globs);

    /// Those taken since the last call.
    std::vector<Module> collect() { return std::exchange(taken_, {}); }
    void requireAllTaken() const;
    const Key& key() const { return key_; }

private:
    Module takeTensor(const std::string& name, const Shape& shape);

    Model& model_;
    std::map<std::string, size_t> positions_;
    std::vector<Module> taken_;
    Key key_;
};

/// Without the keys that training scripts and classes with a head put before it.
std::string_view nameWithinBase(std::string_view name, std::string_view base);

} // namespace ws
