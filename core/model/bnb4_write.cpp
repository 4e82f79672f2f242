#include "base/scratch.h"
#include "compute/cpu/kernels.h"
#include "model/bnb4.h"
#include "tensor/cast.h"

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

class Nf4Encoder final : public Encoder {
public:
    Nf4Encoder(TensorPtr input, std::string name, BackendPtr backend)
        : input_(std::move(input)), name_(std::move(name)), backend_(std::move(backend)) {}

    const TensorPtr& input() const override { return input_; }

    std::vector<TensorEntry> parts() const override {
        return {{"", DType::U8, {ceilDiv(input_->elements(), 2), 1}},
                {".absmax", DType::F32, {ceilDiv(input_->elements(), blockSize)}}};
    }

    void encode(Range range, const std::byte* values, const Sink& sink,
                const std::function<void(const Decode&)>& inspect) const override {
        const int64_t blocks = ceilDiv(range.count, blockSize);
        const Scratch codes(ceilDiv(range.count, 2));
        const Scratch absmax(blocks * scaleBytes);
        const WsNf4Chunk chunk{values,    valueTypeOf(input_->dtype()), range.count,
                               blockSize, codes.data<uint8_t>(),        absmax.data<float>()};
        backend_->encodeNf4(chunk).get();
        if (!std::all_of(chunk.absmax, chunk.absmax + blocks, [](float scale) { return std::isfinite(scale); })) {
            fail("'{}' holds NaN or infinity, which NF4 cannot; mend the tensor or skip it.", name_);
        }
        if (sink) {
            sink(0, range.first / 2, chunk.codes, nf4ByteCount(chunk));
            sink(1, range.first / blockSize * scaleBytes, chunk.absmax, blocks * scaleBytes);
        }
        inspect([&](Range piece, float* out) {
            cpu::decode4Bit({chunk.codes + piece.first / 2, chunk.absmax + piece.first / blockSize, levels.data(),
                             piece.count, blockSize},
                            out);
        });
    }

private:
    TensorPtr input_;
    std::string name_;
    BackendPtr backend_;
};

/// The values that the encoder's output decodes to.
TensorPtr roundTrip(const std::shared_ptr<const Encoder>& encoder) {
    const TensorPtr& input = encoder->input();
    return makeTensor(DType::F32, input->shape(), makeKey("nf4", input->key(), blockSize), [encoder, input](Job& job) {
        return Reader{[encoder, input, source = input->prepare(job)](Range range, std::byte* out) {
            const int64_t first = range.first / blockSize * blockSize;
            const Range blocks{first, std::min(input->elements(), ceilDiv(range.end(), blockSize) * blockSize) - first};
            const Scratch values(blocks.count * bytesOf(input->dtype()));
            const Scratch decoded(blocks.count * scaleBytes);
            source.values(blocks, values.data());
            encoder->encode(blocks, values.data(), nullptr,
                            [&](const Encoder::Decode& decode) { decode({0, blocks.count}, decoded.data<float>()); });
            std::memcpy(out, decoded.data<float>() + (range.first - first),
                        static_cast<size_t>(range.count) * sizeof(float));
        }};
    });
}

} // namespace

void packAsNf4(Weight& weight, BackendPtr backend) {
    const DType dtype = weight.values->dtype();
    const bool isNative = dtype == DType::F32 || dtype == DType::F16 || dtype == DType::BF16;
    const TensorPtr input = isNative ? weight.values : castTensor(weight.values, DType::F32);
    // Spaced as Python's json.dumps does, so that the bytes equal bitsandbytes' own.
    const std::string state = fmt::format(R"({{"quant_type": "nf4", "blocksize": {}, "dtype": "{}", "shape": [{}]}})",
                                          blockSize, elementType(input->dtype()).name, fmt::join(input->shape(), ", "));
    std::vector<StoredTensor> parts{
        {".quant_map",
         memoryTensor(DType::F32, {nf4LevelCount}, {reinterpret_cast<const char*>(levels.data()), sizeof levels})},
        {".quant_state.bitsandbytes__nf4", memoryTensor(DType::U8, {std::ssize(state)}, state)},
    };
    const auto encoder = std::make_shared<const Nf4Encoder>(input, weight.name, std::move(backend));
    weight.values = roundTrip(encoder);
    weight.packing = std::make_shared<Packing>(Packing{"nf4", DType::U8, input->dtype(), std::move(parts), encoder});
}

} // namespace ws
