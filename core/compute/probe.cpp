#include "compute/probe.h"

#include "compute/nf4.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace ws {
namespace {

constexpr int64_t blockSize = 64;

/// A block of zeros, one of subnormals, values on both sides of every bound, then enough ordinary
/// blocks for several thread groups, ending in a short one of odd length.
std::vector<float> probeValues() {
    std::vector<float> values(blockSize, 0.0F);
    for (uint32_t index = 0; index < blockSize; ++index) {
        values.push_back(floatFromBits(index * 0x1F003U));
    }
    values.push_back(1.0F);
    for (int code = 0; code < nf4LevelCount - 1; ++code) {
        const float bound = nf4UpperBound(code);
        values.insert(values.end(), {std::nextafter(bound, -1.0F), bound, std::nextafter(bound, 1.0F)});
    }
    values.resize(3 * blockSize);
    for (int index = 0; index < 40'001; ++index) {
        values.push_back(std::sin(static_cast<float>(index)) * static_cast<float>(1 + index % 701) / 997);
    }
    return values;
}

bool agreesOn(const Backend& backend, const void* values, WsValueType type, int64_t count) {
    WsNf4Chunk chunk{values, type, count, blockSize, nullptr, nullptr};
    const auto encodeWith = [&](const auto& encode) {
        std::vector<uint8_t> codes(static_cast<size_t>(nf4ByteCount(chunk)));
        std::vector<float> absmax(static_cast<size_t>(nf4BlockCount(chunk)));
        chunk.codes = codes.data();
        chunk.absmax = absmax.data();
        encode();
        return std::pair(codes, absmax);
    };
    return encodeWith([&] { encodeNf4Reference(chunk); }) == encodeWith([&] { backend.encodeNf4(chunk).get(); });
}

} // namespace

bool agreesWithReference(const Backend& backend) {
    const std::vector<float> values = probeValues();
    std::vector<uint16_t> halves(values.size());
    std::vector<uint16_t> brains(values.size());
    std::ranges::transform(values, halves.begin(), floatToFloat16);
    std::ranges::transform(values, brains.begin(), floatToBfloat16);
    return agreesOn(backend, values.data(), WsFloat32, std::ssize(values)) &&
           agreesOn(backend, halves.data(), WsFloat16, std::ssize(values)) &&
           agreesOn(backend, brains.data(), WsBfloat16, std::ssize(values));
}

} // namespace ws
