#pragma once

#include "model/model.h"

namespace ws {

struct MetadataEntry {
    std::string key;
    /// A string as its text, and anything else as compact JSON. A long array gives its first items and
    /// "… of 32,000 items".
    std::string value;
};

struct MetadataSection {
    std::string title;
    std::vector<MetadataEntry> entries;
    std::string problem; ///< Why it could not be read, or else empty
};

/// All that describes a model besides its tensors and vocabulary, with a section for each source that is present.
/// Nested objects are flattened with dots, and all text is valid UTF-8.
std::vector<MetadataSection> metadataOf(Job& job, const Model& model);

} // namespace ws
