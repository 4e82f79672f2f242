#pragma once

// How the names in a PEFT adapter's file relate to those of its base.

#include "base/json.h"
#include "model/model.h"

#include <unordered_map>

namespace ws {

inline constexpr std::string_view peftPrefix = "base_model.model.";

/// What a tensor of an adapter's file is to the base model.
enum class AdapterPart : uint8_t {
    Added,       ///< LoRA's matrices, DoRA's magnitudes and the like
    Copy,        ///< Of one of `modules_to_save`: it trains, and the original stays beside it
    TrainedBase, ///< A bias of the base's own
    FrozenBase,  ///< Such as a resized embedding, saved only so that the adapter loads
};

AdapterPart partOf(const Weight& weight, const Json& config);

/// Whether it lies in one of the config's `modules_to_save`.
bool isInSavedModule(const std::string& name, const Json& config);

/// The name less the first `piece` in it.
std::string without(std::string name, std::string_view piece);

/// The name that the tensor, or the one it adapts, has in the base.
std::string nameInBase(const std::string& name);

/// Without the words that transformers adds, removes and reorders between a file and memory, such as "language_model".
std::string nameWithoutHolders(const std::string& name);

/// PEFT's task type, also where the config names only the class.
std::string taskOf(const Json& config);
bool replacesLanguageHead(std::string_view task);

/// Finds a base's weights by the names that an adapter has for them.
class BaseIndex {
public:
    explicit BaseIndex(const Model& base);

    /// A position in the base's weights. Either may have been saved with or without the prefix of the model inside its
    /// head.
    std::optional<size_t> find(const std::string& name) const;

private:
    std::string backbone_; ///< Such as "model." or "bert."
    std::unordered_map<std::string, size_t> indexOf_;
    std::unordered_map<std::string, std::optional<size_t>> withoutHolders_; ///< Empty for a name that several have
};

/// Fails unless the first is an adapter on its own and the second is none.
void requireAdapterAndBase(const Model& adapter, const Model& base);

/// What to ask for in place of a base that does not fit.
std::string rightBaseOf(const Model& adapter);

} // namespace ws
