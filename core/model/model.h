#pragma once

#include "architecture/family.h"
#include "formats/open.h"
#include "model/packed/packing.h"

namespace ws {

struct Translation;

/// A logical tensor: a packed weight is one, with its real shape.
struct Weight {
    std::string id; ///< Its name when opened, which no edit changes
    std::string name;
    Role role = Role::Other;
    TensorPtr values; ///< Decoded
    /// The opened values in the layout of `values`, which errors are measured against.
    TensorPtr reference;
    std::shared_ptr<const Packing> packing{}; ///< Null if it is stored as `values`
    /// How its source holds it, where an export will hold `values` instead.
    std::shared_ptr<const Encoding> encoding{};
    std::optional<bool> requiresGrad{};
    /// The id of the weight that this one is another name for.
    std::string tiedTo{};
    /// Whether the unpacked model holds it as inputs by outputs. Packed, it is outputs by inputs.
    bool conv1d = false;
    Key translatedKey{};    ///< Of its values once only their layout was changed for the target
    bool isDropped = false; ///< An export leaves it out
    /// Under their pruning masks, it and an earlier weight are one parameter.
    bool sharesParameter = false;
    /// The type that quantization chose for it, where its rows do not divide into that type's blocks.
    std::string wantedType{};
    Part part{};

    /// The same for all names of a tied weight.
    const std::string& ownerId() const { return tiedTo.empty() ? id : tiedTo; }
    bool isQuantized() const { return packing || (encoding && encoding->kind == Encoding::Kind::Quantized); }
    bool isNested() const { return encoding && encoding->kind == Encoding::Kind::Nested; }
    std::string typeName() const;
    std::string writtenTypeName() const;
    /// As an export writes it, in order: an encoder's parts come first.
    std::vector<TensorEntry> writtenEntries() const;
    int64_t writtenBytes() const;
    /// The same, unless it has an encoding.
    int64_t storedBytes() const;
};

/// Whether a step has changed any value or the layout of the opened weight.
bool isEdited(const Weight& weight, const Weight& opened);

/// An immutable snapshot, opened or edited: both have this one interface.
struct Model {
    Container container;
    std::vector<Weight> weights;
    std::string modelType;
    const Family* family = nullptr; ///< Null unless its config names a family whose tensors are described
    /// A quantization that is not decoded, so that values and counts are those stored. Empty if none.
    std::string foreignQuantization;
    /// A pipeline whose weights all lie in subfolders.
    bool isOnlyComponents = false;
    bool isAdapter = false;
    bool holdsItsBase = false; ///< An adapter saved with the whole model around it
    std::string namedBase;     ///< What an adapter's config says it was trained on: a path, or "org/name"
    /// How it becomes a model for transformers. Null if its names and layout are those already.
    std::shared_ptr<const Translation> translation;

    const Weight* find(std::string_view name) const;
    /// Fails with the nearest names.
    const Weight& require(const std::string& name) const;
    bool hasConfig() const;
    bool isPartial() const { return !container.damage.empty(); }
    bool countsAreExact() const { return !container.countsAreUncertain && !isPartial(); }
    /// Throws FileChanged unless every weight file is still the one that was opened.
    void requireUnchanged() const;
};

using ModelPtr = std::shared_ptr<const Model>;

/// The safetensors metadata key that marks packed weights as transposed Conv1D ones, for lack of a config.
inline constexpr const char* conv1dMetadataKey = "weightscope.conv1d";

/// `path` may be the name of a downloaded model. Reads headers and small side data only.
ModelPtr openModel(Job& job, const fs::path& path, OnDamage onDamage = OnDamage::Fail);

} // namespace ws
