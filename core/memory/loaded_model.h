#pragma once

// A model as a runtime holds it: transformers' names, a tied head that the file leaves out, and each weight's layer.

#include "model/model.h"

namespace ws {

/// How tensor parallelism divides a parameter.
enum class Split : uint8_t {
    Replicated,
    Unknown, ///< A matrix that no rule names, which is replicated too
    Outputs,
    Inputs,
    KeyValueHeads,
    FusedHeads, ///< Queries, keys and values in one matrix
    Vocabulary,
};

struct LoadedParameter {
    std::string name;
    Role role = Role::Other;
    Shape shape; ///< A matrix is outputs by inputs
    int64_t bytes = 0;
    std::optional<DType> floatType{}; ///< Empty for a quantized or integer one
    int64_t groupSize = 0;            ///< Of scales along the inputs, where a split must respect it
    bool trains = false;
    bool isAdapter = false;
    bool isLanguageHead = false;
    size_t owner = 0;               ///< Its own position, or that of the parameter that it is tied to
    std::optional<int64_t> layer{}; ///< Empty outside the stacks of layers
    std::string stack{};
    Split split = Split::Replicated;
    Part part{};

    int64_t elements() const { return elementCount(shape); }
    bool isExpert() const { return part.block == Block::Experts; }
};

struct LoadedModel {
    std::vector<LoadedParameter> parameters;
    /// The number of layers under each name, such as "model.layers". A tower for images or sound is not among them.
    std::map<std::string, int64_t> stacks;
    int64_t bufferBytes = 0;

    /// That of most unquantized values.
    DType mainType() const;
    /// Leaves quantized weights and adapters alone.
    void castTo(DType dtype);
};

/// With `isExported`, sizes are those that an export writes, and not those that the file holds.
LoadedModel loadedModelOf(const Model& model, bool isExported);

/// GGUF's name for the architecture, also in a model that a recipe turned into one. Empty for any other model.
std::string ggufArchitectureOf(const Model& model);

} // namespace ws
