#pragma once

#include "model/architecture.h"
#include "model/packing.h"
#include "model/role.h"

namespace ws {

/// A logical tensor: a packed weight is one, with its real shape.
struct Weight {
    std::string id; ///< Its name when opened, which no edit changes
    std::string name;
    Role role = Role::Other;
    TensorPtr values; ///< Decoded
    /// The opened values in the layout of `values`, which errors are measured against.
    TensorPtr reference;
    std::shared_ptr<const Packing> packing{}; ///< Null if it is stored as `values`
    std::optional<bool> requiresGrad{};
    /// The id of the weight that this one is another name for.
    std::string tiedTo{};
    /// Whether the unpacked model holds it as inputs by outputs. Packed, it is outputs by inputs.
    bool conv1d = false;

    std::string typeName() const;
    /// As written to a file, in order: an encoder's parts come first.
    std::vector<TensorEntry> storedEntries() const;
    int64_t storedBytes() const;
};

/// An immutable snapshot, opened or edited: both have this one interface.
struct Model {
    Container container;
    std::vector<Weight> weights;
    std::string modelType;
    const Architecture* architecture = nullptr;
    /// A quantization that is not decoded, so that values and counts are those stored. Empty if none.
    std::string foreignQuantization;

    const Weight* find(std::string_view name) const;
    /// Fails with the nearest names.
    const Weight& require(const std::string& name) const;
    bool hasConfig() const;
    bool countsAreExact() const { return foreignQuantization.empty() && container.unreadable.empty(); }
};

using ModelPtr = std::shared_ptr<const Model>;

/// The safetensors metadata key that marks packed weights as transposed Conv1D ones, for lack of a config.
inline constexpr const char* conv1dMetadataKey = "weightscope.conv1d";

/// Reads headers and small side data only.
ModelPtr openModel(Job& job, const fs::path& path);

} // namespace ws
