#pragma once

#include "formats/safetensors.h"

namespace ws {

/// Packs a tensor a chunk at a time. All its parts come from one reading of the values.
class Encoder {
public:
    /// Receives bytes for `offset` within one of `parts()`.
    using Sink = std::function<void(size_t part, int64_t offset, const void* data, int64_t bytes)>;
    /// Decodes a piece of the chunk just encoded. Pieces count from its start and begin at multiples of 4096.
    using Decode = std::function<void(Range piece, float* out)>;

    virtual ~Encoder() = default;

    virtual const TensorPtr& input() const = 0;
    /// Named by what follows the weight's name.
    virtual std::vector<TensorEntry> parts() const = 0;
    /// Encodes one chunk of `input()`, then lets `inspect` see the values that a runtime will get from it.
    virtual void encode(Range chunk, const std::byte* values, const Sink& sink,
                        const std::function<void(const Decode&)>& inspect) const = 0;
};

/// How a quantized weight is stored.
struct Packing {
    std::string type;   ///< "nf4"
    DType storage;      ///< Of the tensor that holds the codes
    DType unpackedType; ///< What its runtime decodes it to
    /// Tensors written as they are, named as `partName` takes them.
    std::vector<StoredTensor> parts;
    /// Makes the remaining parts, where a recipe did the packing.
    std::shared_ptr<const Encoder> encoder{};

    /// Only for these can a config say that some layers are packed and others were decoded.
    bool isBnb4() const { return type == "nf4" || type == "fp4"; }
};

/// A part's name continues its weight's, as ".absmax" and "_scale" do, unless it starts with a letter: "scales" stands
/// beside the weight, in the same module.
std::string partName(const std::string& weight, std::string_view part);

} // namespace ws
