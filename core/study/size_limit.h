#pragma once

#include "model/model.h"

namespace ws {

/// How large an export may be, as a person says it.
struct SizeLimit {
    enum class Kind : uint8_t {
        Bytes,
        ShareOfSource,
        Bits,  ///< For each parameter, on average
        Memory ///< Bytes that must also hold the cache of `context` tokens
    };

    Kind kind = Kind::Bytes;
    double value = 0;
    std::optional<int64_t> context{}; ///< Empty for the model's own

    /// "700MB", "7.5 GiB" or "30%"
    static SizeLimit parseSize(std::string_view text);
    static SizeLimit parseBits(std::string_view text);
    static SizeLimit parseMemory(std::string_view text, std::optional<int64_t> context);

    /// For the whole output. `edited` is the model after the other steps, and `otherBytes` is all of the output that is
    /// no parameter.
    int64_t bytesFor(const Model& source, const ModelPtr& edited, int64_t otherBytes) const;
};

} // namespace ws
