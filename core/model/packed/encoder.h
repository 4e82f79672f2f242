#pragma once

#include "compute/backend_ptr.h"
#include "compute/module_api.h"
#include "formats/safetensors.h"

#include <optional>
#include <span>

namespace ws {

struct StoredForm;

/// Packs a tensor a chunk at a time. All its parts come from one reading of the values.
class Encoder {
public:
    /// Receives bytes for `offset` within one of `parts()`.
    using Sink = std::function<void(size_t part, int64_t offset, const void* data, int64_t bytes)>;

    /// The chunk just encoded, as its runtime will see it. Positions count from the chunk's start.
    struct Encoded {
        /// Pieces begin at multiples of 4096.
        std::function<void(Range piece, float* out)> decode;
        /// Every value that the scales of this element allow it, in any order.
        std::function<std::vector<float>(int64_t element)> levels;
        /// The error of each piece against `input()`, where a GPU has measured it.
        const WsErrorSums* errorSums;
    };

    using Inspect = std::function<void(const Encoded&)>;

    /// Encodes whole units of `input()`, or its end. `sink` may be empty. Pure, and safe from any thread.
    using Encode = std::function<void(Range chunk, const std::byte* values, const Sink& sink, const Inspect& inspect)>;

    virtual ~Encoder() = default;

    virtual const TensorPtr& input() const = 0;
    /// Named as `partName` takes them.
    virtual std::vector<TensorEntry> parts() const = 0;
    /// How many consecutive elements must be encoded together, such as a block or a row.
    virtual int64_t unit() const = 0;
    /// How many consecutive elements have the same levels.
    virtual int64_t group() const { return unit(); }
    /// Does any scan that encoding depends on, through the job's cache. The result outlives this object.
    virtual Encode prepare(Job& job) const = 0;
    virtual StoredForm storedForm(Job& job) const = 0;

    struct Work {
        BackendPtr backend;
        WsTask task; ///< The whole tensor, without arrays
    };
    /// Empty where no back end does the encoding.
    virtual std::optional<Work> work() const { return std::nullopt; }

    /// The whole units that hold `range`.
    Range unitsAround(Range range) const;
};

using EncoderPtr = std::shared_ptr<const Encoder>;

/// The float32 values that the encoder's output decodes to. `settings` tells it from all other encoders.
TensorPtr roundTrip(const EncoderPtr& encoder, const Key& settings);

/// `tensor` as it is if an encoder reads its type directly, which is float32, float16 or bfloat16, or else as float32.
TensorPtr encodable(const TensorPtr& tensor);

/// The error for a weight with a value that is not finite.
[[noreturn]] void failNonFinite(std::string_view name, std::string_view type);

/// Fails unless error feedback can take these values.
void requireSearchable(std::span<const float> values, std::string_view name, std::string_view type);

} // namespace ws
