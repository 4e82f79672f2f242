#include "base/scratch.h"
#include "compute/cpu/kernels.h"
#include "model/bnb4.h"
#include "model/encoder.h"

#include <fmt/ranges.h>

#include <array>
#include <cmath>

namespace ws {
namespace {

constexpr int64_t blockSize = 64; // The only size that transformers asks bitsandbytes for.
constexpr int64_t scaleBytes = sizeof(float);

constexpr auto levels = [] {
    std::array<float, nf4LevelCount> table{};
    for (int code = 0; code < nf4LevelCount; ++code) {
        table[static_cast<size_t>(code)] = nf4Level(code);
    }
    return table;
}();

WsValueType valueTypeOf(DType dtype) {
    return dtype == DType::F32 ? WsFloat32 : dtype == DType::F16 ? WsFloat16 : WsBfloat16;
}

class Nf4Encoder final : public Encoder, public std::enable_shared_from_this<Nf4Encoder> {
public:
    Nf4Encoder(TensorPtr input, std::string name, BackendPtr backend)
        : input_(std::move(input)), name_(std::move(name)), backend_(std::move(backend)) {}

    const TensorPtr& input() const override { return input_; }

    std::vector<TensorEntry> parts() const override {
        return {{"", DType::U8, {ceilDiv(input_->elements(), 2), 1}},
                {".absmax", DType::F32, {ceilDiv(input_->elements(), blockSize)}}};
    }

    int64_t unit() const override { return blockSize; }

    Encode prepare(Job& /*job*/) const override { return std::bind_front(&Nf4Encoder::encode, shared_from_this()); }

private:
    void encode(Range range, const std::byte* values, const Sink& sink,
                const std::function<void(const Encoded&)>& inspect) const {
        const int64_t blocks = ceilDiv(range.count, blockSize);
        const Scratch codes(ceilDiv(range.count, 2));
        const Scratch absmax(blocks * scaleBytes);
        const WsNf4Chunk chunk{values,    valueTypeOf(input_->dtype()), range.count,
                               blockSize, codes.data<uint8_t>(),        absmax.data<float>()};
        backend_->encodeNf4(chunk).get();
        if (!std::all_of(chunk.absmax, chunk.absmax + blocks, [](float scale) { return std::isfinite(scale); })) {
            failNonFinite(name_, "NF4");
        }
        if (sink) {
            sink(0, range.first / 2, chunk.codes, nf4ByteCount(chunk));
            sink(1, range.first / blockSize * scaleBytes, chunk.absmax, blocks * scaleBytes);
        }
        const auto decode = [&](Range piece, float* out) {
            cpu::decode4Bit({chunk.codes + piece.first / 2, chunk.absmax + piece.first / blockSize, levels.data(),
                             piece.count, blockSize},
                            out);
        };
        inspect({decode, [&](int64_t element) {
                     std::vector<float> scaled(levels.size());
                     std::ranges::transform(levels, scaled.begin(),
                                            [&](float level) { return level * chunk.absmax[element / blockSize]; });
                     return scaled;
                 }});
    }
    TensorPtr input_;
    std::string name_;
    BackendPtr backend_;
};

} // namespace

void packAsNf4(Weight& weight, BackendPtr backend) {
    const TensorPtr input = encodable(weight.values);
    // Spaced as Python's json.dumps does, so that the bytes equal bitsandbytes' own.
    const std::string state = fmt::format(R"({{"quant_type": "nf4", "blocksize": {}, "dtype": "{}", "shape": [{}]}})",
                                          blockSize, elementType(input->dtype()).name, fmt::join(input->shape(), ", "));
    std::vector<StoredTensor> parts{
        {".quant_map",
         memoryTensor(DType::F32, {nf4LevelCount}, {reinterpret_cast<const char*>(levels.data()), sizeof levels})},
        {".quant_state.bitsandbytes__nf4", memoryTensor(DType::U8, {std::ssize(state)}, state)},
    };
    const auto encoder = std::make_shared<const Nf4Encoder>(input, weight.name, std::move(backend));
    weight.values = roundTrip(encoder, makeKey("nf4", blockSize));
    weight.packing = std::make_shared<Packing>(Packing{"nf4", DType::U8, input->dtype(), std::move(parts), encoder});
}

} // namespace ws
