#pragma once

#include "architecture/family.h"
#include "architecture/refusal.h"

namespace ws {

/// A family's description, read with one config. Whatever the config leaves unusable is refused when it is asked for.
class Architecture {
public:
    /// Of the language model where the config has towers too. Empty unless its tensors are described.
    static std::optional<Architecture> of(const Json& config);
    static Architecture withDefaults(const Family& family) { return {family, Json::object(), false}; }
    /// For a format that states sizes by axis and has no config. No default applies, so the other sizes may be 0.
    static Architecture withSizes(const Family& family, const std::vector<std::pair<std::string, Json>>& sizes);

    const Family& family() const { return *family_; }
    /// The part of the config that the family reads.
    const Json& config() const { return config_; }
    /// Puts `config()` back into the whole config that this was made of.
    Json wholeConfig(Json original) const;
    /// The same family, with a key set.
    Architecture with(const std::string& key, Json value) const;
    Architecture withConfig(Json config) const;

    /// A config's key as transformers reads it: with the layer's own settings, and the class's default.
    Json setting(const std::string& key, std::optional<int64_t> layer = std::nullopt) const;
    /// A formula, such as the name of an axis or of a setting. One that the family lacks is null.
    Json value(std::string_view formula, int64_t layer = 0) const;
    int64_t size(std::string_view formula, int64_t layer = 0) const;
    bool holds(std::string_view formula, int64_t layer = 0) const;
    /// The config's key that sets an axis or a setting. Empty if none does.
    std::string keyOf(const std::string& name) const;

    int64_t depthOf(Stack stack) const;
    bool hasBlock(Block block, int64_t layer) const;
    /// Whether a layer has the row's tensor. Of experts it has one layout only.
    bool hasRow(const TensorRow& row, int64_t layer) const;
    /// The most tokens that a layer attends to, or 0 for all.
    int64_t windowOf(int64_t layer) const;

    int64_t lengthOf(const JoinedAxes& dimension, int64_t layer) const;
    /// With 0 for a length that is not known.
    Shape shapeOf(const std::vector<JoinedAxes>& dimensions, int64_t layer) const;

private:
    Architecture(const Family& family, Json config, bool isNested)
        : family_(&family), config_(std::move(config)), isNested_(isNested) {}

    Json named(std::string_view name, int64_t layer) const;

    const Family* family_;
    Json config_;
    bool isNested_;
    bool hasDefaults_ = true;
};

bool hasAxis(const JoinedAxes& dimension, std::string_view axis);

} // namespace ws
