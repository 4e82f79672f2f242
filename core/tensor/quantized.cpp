#include "tensor/quantized.h"

#include "base/scratch.h"
#include "tensor/layout.h"
#include "tensor/numbers.h"

#include <array>
#include <cstring>

namespace ws {
namespace {

struct Unpacker {
    Reader words;
    int64_t wordSize; ///< In bits
    int64_t wordsPerRow;
    int64_t bits;
    int64_t columns;
    CodeOrder order;

    int64_t bitOf(int64_t element) const {
        return element / columns * wordsPerRow * wordSize + element % columns * bits;
    }

    void operator()(Range range, std::byte* out) const {
        const int64_t firstWord = bitOf(range.first) / wordSize;
        const int64_t wordCount = ceilDiv(bitOf(range.end() - 1) + bits, wordSize) - firstWord;
        // One more byte, since every code is cut from two neighbouring bytes.
        const Scratch stream(wordCount * wordSize / 8 + 1);
        words.values({firstWord, wordCount}, stream.data());
        stream.data<uint8_t>()[wordCount * wordSize / 8] = 0;
        const uint8_t* bytes = stream.data<uint8_t>();
        const unsigned mask = (1U << bits) - 1;
        for (int64_t element = range.first; element < range.end();) {
            const int64_t rowEnd = std::min(range.end(), element + columns - element % columns);
            for (int64_t bit = bitOf(element) - firstWord * wordSize; element < rowEnd; ++element, bit += bits) {
                const int64_t slot = bit % wordBits / 4;
                const int64_t at = order == CodeOrder::LowestFirst ? bit : bit + 4 * (slot / 2 + slot % 2 * 4 - slot);
                *out++ = static_cast<std::byte>(
                    static_cast<unsigned>(bytes[at / 8] | bytes[at / 8 + 1] << 8) >> at % 8 & mask);
            }
        }
    }
};

class Scaler {
public:
    Scaler(Job& job, const Tensor& codes, const Scaling& scaling)
        : scaling_(scaling), shape_(codes.shape()), codeType_(codes.dtype()), codes_(codes.prepare(job)),
          scales_(scaling.scales->prepare(job)), zeros_(scaling.zeros ? scaling.zeros->prepare(job) : Reader()),
          offsets_(scaling.offsets ? scaling.offsets->prepare(job) : Reader()),
          groups_(scaling.groupOfColumn ? scaling.groupOfColumn->prepare(job) : Reader()),
          groupsPerRow_(scaling.groupOfColumn ? scaling.scales->shape().back()
                                              : ceilDiv(shape_.back(), scaling.group.back())) {}

    void read(Range range, float* out) const {
        const int64_t columns = shape_.back();
        std::vector<int64_t> firstScales;
        for (int64_t row = range.first / columns; row * columns < range.end(); ++row) {
            firstScales.push_back(firstScaleOf(row));
        }
        const auto [lowest, highest] = std::ranges::minmax(firstScales);
        const Range needed{lowest, highest - lowest + groupsPerRow_};
        const Scratch codeMemory(range.count * int64_t{sizeof(double)});
        const Scratch scaleMemory(checkedMul(needed.count, 3 * sizeof(double)));
        auto* codes = codeMemory.data<double>();
        auto* scales = scaleMemory.data<double>();
        double* zeros = scales + needed.count;
        double* offsets = zeros + needed.count;
        readDoubles(codes_, codeType_, range, codes);
        readDoubles(scales_, scaling_.scales->dtype(), needed, scales);
        if (scaling_.zeros) {
            readDoubles(zeros_, scaling_.zeros->dtype(), needed, zeros);
        }
        if (scaling_.offsets) {
            readDoubles(offsets_, scaling_.offsets->dtype(), needed, offsets);
        } else {
            std::fill_n(offsets, needed.count, -0.0); // Adding it keeps the sign of a zero.
        }
        if (scaling_.divides) {
            std::transform(scales, zeros, scales, [](double scale) { return 1 / scale; });
        }
        for (double& zero : std::span(zeros, static_cast<size_t>(needed.count))) {
            zero = scaling_.commonZero + (scaling_.zeros ? zero : 0);
        }
        const std::vector<int64_t> chosen = chosenGroups();
        const int64_t width = chosen.empty() ? scaling_.group.back() : 1;
        int64_t done = 0;
        for (const int64_t firstScale : firstScales) {
            for (int64_t column = (range.first + done) % columns; column < columns && done < range.count;) {
                const int64_t group =
                    firstScale - lowest + (chosen.empty() ? column / width : chosen[static_cast<size_t>(column)]);
                const int64_t count =
                    chosen.empty() ? std::min({width - column % width, columns - column, range.count - done}) : 1;
                for (const int64_t end = done + count; done < end; ++done) {
                    out[done] = static_cast<float>((codes[done] - zeros[group]) * scales[group] + offsets[group]) *
                                scaling_.factor;
                }
                column += count;
            }
        }
    }

private:
    int64_t firstScaleOf(int64_t row) const {
        int64_t first = 0;
        int64_t stride = groupsPerRow_;
        for (size_t dim = shape_.size() - 1; dim-- > 0; row /= shape_[dim]) {
            first += row % shape_[dim] / scaling_.group[dim] * stride;
            stride *= ceilDiv(shape_[dim], scaling_.group[dim]);
        }
        return first;
    }

    /// Read for each chunk and not kept: an export holds the readers of all a model's weights at once.
    std::vector<int64_t> chosenGroups() const {
        if (!scaling_.groupOfColumn) {
            return {};
        }
        std::vector<int64_t> groups = readIntegers(groups_, scaling_.groupOfColumn->dtype(), {0, shape_.back()});
        if (std::ranges::any_of(groups, [&](int64_t group) { return group < 0 || group >= groupsPerRow_; })) {
            throw Error(scaling_.badGroup);
        }
        return groups;
    }

    Scaling scaling_;
    Shape shape_;
    DType codeType_;
    Reader codes_;
    Reader scales_;
    Reader zeros_;
    Reader offsets_;
    Reader groups_;
    int64_t groupsPerRow_;
};

Key keyOf(const TensorPtr& tensor) {
    return tensor ? tensor->key() : Key();
}

} // namespace

TensorPtr unpackedCodes(TensorPtr words, int bits, int64_t columns, CodeOrder order) {
    Shape shape = words->shape();
    shape.back() = columns;
    const Key key = makeKey("codes", words->key(), bits, columns, order);
    return makeTensor(DType::U8, shape, key, [words = std::move(words), bits, columns, order](Job& job) {
        return Reader{
            Unpacker{words->prepare(job), 8 * bytesOf(words->dtype()), words->shape().back(), bits, columns, order}};
    });
}

TensorPtr lookedUpCodes(TensorPtr codes, TensorPtr table) {
    const Shape shape = codes->shape();
    const Key key = makeKey("looked up", codes->key(), table->key());
    return makeTensor(DType::F32, shape, key, [codes = std::move(codes), table = std::move(table)](Job& job) {
        std::vector<double> levels(static_cast<size_t>(table->elements()));
        readDoubles(table->prepare(job), table->dtype(), {0, table->elements()}, levels.data());
        return Reader{[levels, read = codes->prepare(job).values](Range range, std::byte* out) {
            const Scratch own(range.count);
            read(range, own.data());
            std::transform(own.data<uint8_t>(), own.data<uint8_t>() + range.count, reinterpret_cast<float*>(out),
                           [&](uint8_t code) { return static_cast<float>(levels[code]); });
        }};
    });
}

TensorPtr signedCodes(TensorPtr codes, int bits) {
    const int middle = 1 << (bits - 1);
    std::vector<int8_t> table(size_t{1} << bits);
    std::ranges::generate(table, [&, code = 0]() mutable { return static_cast<int8_t>((code++ ^ middle) - middle); });
    return lookedUpCodes(std::move(codes), tensorOfNumbers(DType::I8, table));
}

std::optional<Scaling> Scaling::evenly(const Shape& codes, const TensorPtr& scales) {
    Shape layout = scales->elements() == 1 ? Shape() : scales->shape();
    if (codes.empty() || layout.size() > codes.size()) {
        return std::nullopt;
    }
    layout.resize(codes.size(), 1);
    Scaling scaling{codes, reshaped(scales, layout)};
    for (size_t dim = 0; dim < codes.size(); ++dim) {
        if (layout[dim] == 0 || codes[dim] % layout[dim] != 0) {
            return std::nullopt;
        }
        scaling.group[dim] /= layout[dim];
    }
    return scaling;
}

TensorPtr scaledTensor(TensorPtr codes, Scaling scaling) {
    const Shape shape = codes->shape();
    for (int64_t& size : scaling.group) {
        size = std::max<int64_t>(size, 1);
    }
    const Key key =
        makeKey("scaled", codes->key(), scaling.group, scaling.scales->key(), keyOf(scaling.zeros), scaling.commonZero,
                scaling.factor, keyOf(scaling.groupOfColumn), keyOf(scaling.offsets), scaling.divides);
    return makeTensor(DType::F32, shape, key, [codes = std::move(codes), scaling = std::move(scaling)](Job& job) {
        const auto scaler = std::make_shared<const Scaler>(job, *codes, scaling);
        return Reader{[scaler](Range range, std::byte* out) { scaler->read(range, reinterpret_cast<float*>(out)); }};
    });
}

TensorPtr blockDecodedTensor(TensorPtr bytes, Shape shape, std::string_view type, const BlockCodec& codec) {
    const Key key = makeKey("blocks", bytes->key(), shape, type);
    return makeTensor(DType::F32, std::move(shape), key, [bytes = std::move(bytes), codec](Job& job) {
        return Reader{[stored = bytes->prepare(job), codec](Range range, std::byte* out) {
            const int64_t firstBlock = range.first / codec.elements;
            const int64_t blocks = ceilDiv(range.end(), codec.elements) - firstBlock;
            const Scratch packed(blocks * codec.bytes);
            stored.values({firstBlock * codec.bytes, blocks * codec.bytes}, packed.data());
            if (range.count == blocks * codec.elements) {
                codec.decode(packed.data<uint8_t>(), blocks, reinterpret_cast<float*>(out));
                return;
            }
            const Scratch decoded(blocks * codec.elements * int64_t{sizeof(float)});
            codec.decode(packed.data<uint8_t>(), blocks, decoded.data<float>());
            std::memcpy(out, decoded.data<float>() + range.first % codec.elements,
                        static_cast<size_t>(range.count) * sizeof(float));
        }};
    });
}

float e2m1(unsigned code) {
    constexpr std::array<float, 8> magnitudes{0, 0.5, 1, 1.5, 2, 3, 4, 6};
    return (code & 8) != 0 ? -magnitudes[code & 7] : magnitudes[code & 7];
}

const BlockCodec float4Pairs{2, 1, [](const uint8_t* blocks, int64_t count, float* out) {
                                 for (int64_t index = 0; index < count; ++index) {
                                     out[2 * index] = e2m1(blocks[index] & 15U);
                                     out[2 * index + 1] = e2m1(blocks[index] >> 4U);
                                 }
                             }};

} // namespace ws
