#pragma once

#include "formats/checkpoint.h"

namespace ws {

/// What a jagged tensor records besides its parts.
struct JaggedEncoding : Encoding {
    static constexpr std::string_view typeName = "nested_jagged";

    size_t raggedDimension = 0; ///< Of a component
    /// "min_seqlen" and "max_seqlen", where they were saved. Without them PyTorch pads to another length.
    std::map<std::string, int64_t> knownLengths{};
    bool tracksGradient = false;

    /// Null for any other encoding.
    static const JaggedEncoding* of(const Encoding& encoding) {
        const bool isJagged = encoding.kind == Kind::Nested && encoding.type == typeName;
        return isJagged ? static_cast<const JaggedEncoding*>(&encoding) : nullptr;
    }
};

} // namespace ws
