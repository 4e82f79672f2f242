// GPTQ and AWQ share their tensors' names. Both keep a weight as inputs by outputs, with `scales` and packed `qzeros`
// for each group of inputs. GPTQ packs `qweight` along the inputs, and AWQ along the outputs in an order of its own.

#include "model/packed/assembly.h"
#include "tensor/layout.h"

namespace ws {
namespace {

std::string gptqWeightOf(const StoredTensor& tensor, const TensorPool& pool, const QuantizationSettings& /*settings*/) {
    const bool isCodes = lastPart(tensor.name) == "qweight" && tensor.values->dtype() == DType::I32 &&
                         tensor.values->shape().size() == 2 && !pool.find(siblingOf(tensor.name, "weight"));
    return isCodes ? siblingOf(tensor.name, "weight") : "";
}

/// GPTQ's first format stores each zero point less one. As in GPTQModel, the ones are added a word at a time where
/// codes do not straddle words, so that the borrow of a zero point of 0 is undone too.
TensorPtr zeroPointsPlusOne(const TensorPtr& words, int bits, int64_t columns) {
    const TensorPtr codes = unpackedCodes(words, bits, columns);
    const int64_t perWord = wordBits % bits == 0 ? wordBits / bits : 1;
    return makeTensor(DType::U8, codes->shape(), makeKey("plus one", codes->key()), [=](Job& job) {
        return Reader{[=, read = codes->prepare(job).values](Range range, std::byte* out) {
            const int64_t skipped = range.first % perWord;
            std::vector<uint8_t> stored(static_cast<size_t>(skipped + range.count));
            read({range.first - skipped, std::ssize(stored)}, reinterpret_cast<std::byte*>(stored.data()));
            int carry = 0;
            for (size_t index = 0; index < stored.size(); ++index) {
                const int sum = stored[index] + 1 + (static_cast<int64_t>(index) % perWord == 0 ? 0 : carry);
                stored[index] = static_cast<uint8_t>(sum & ((1 << bits) - 1));
                carry = sum >> bits;
            }
            std::copy_n(reinterpret_cast<const std::byte*>(stored.data()) + skipped, range.count, out);
        }};
    });
}

/// Any two of the parts tell the scheme and its width, so a weight that lacks one is still counted.
std::pair<bool, int64_t> schemeAndBits(const Assembly& assembly) {
    const QuantizationSettings& settings = assembly.settings();
    const int64_t packed = assembly.part("qweight")->shape()[1];
    const auto widthOf = [&](const char* part) {
        const TensorPtr tensor = assembly.optionalPart(part);
        return tensor && tensor->shape().size() == 2 ? tensor->shape()[1] : 0;
    };
    const int64_t outputs = widthOf("scales");
    const int64_t zeroWords = widthOf("qzeros");
    const bool isAwq = outputs > 0 ? packed != outputs : zeroWords > 0 ? packed == zeroWords : settings.method == "awq";
    const int64_t stated = settings.bitWidths.size() == 1 ? *settings.bitWidths.begin() : 0;
    return {isAwq, isAwq ? 4 : zeroWords > 0 && packed > 0 ? checkedMul(zeroWords, wordBits) / packed : stated};
}

/// Without a config, symmetric codes tell: the second format stores the middle code as every zero point.
bool isSecondFormat(const Assembly& assembly, const Tensor& zeros, int bits) {
    const QuantizationSettings& settings = assembly.settings();
    if (!settings.method.empty()) {
        return asText(member(settings.config, "checkpoint_format")) == "gptq_v2" ||
               asText(member(settings.config, "format")) == "gptq_v2";
    }
    constexpr int64_t samples = 256;
    const std::vector<int64_t> first =
        readIntegers(zeros.prepare(assembly.job()), zeros.dtype(), {0, std::min(zeros.elements(), samples)});
    const int64_t middle = int64_t{1} << (bits - 1);
    const bool isSecond = std::ranges::count(first, middle) == std::ssize(first);
    if (!isSecond && std::ranges::count(first, middle - 1) != std::ssize(first)) {
        assembly.container().warnOnce("No config says which GPTQ format this is, so the first is assumed, as its "
                                      "loaders do; in the second, every value is one step higher.");
    }
    return isSecond;
}

TensorPtr decodeGptq(Assembly& assembly) {
    const TensorPtr words = assembly.part("qweight");
    const auto [isAwq, width] = schemeAndBits(assembly);
    const auto bits = static_cast<int>(std::min(width, wordBits));
    assembly.packing().type = fmt::format("{}{}", isAwq ? "awq" : "gptq", bits > 0 ? std::to_string(bits) : "");
    assembly.require(bits == 2 || bits == 3 || bits == 4 || bits == 8, "nothing gives it a width of 2, 3, 4 or 8 bits");
    const int64_t inputs = isAwq ? words->shape()[0] : checkedMul(words->shape()[0], wordBits) / bits;
    const int64_t outputs = isAwq ? checkedMul(words->shape()[1], wordBits) / bits : words->shape()[1];
    assembly.setShape({outputs, inputs});

    const TensorPtr scales = assembly.scales("scales");
    const TensorPtr zeroWords = assembly.part("qzeros");
    assembly.require(scales->shape().size() == 2 && scales->shape()[1] == outputs && outputs * bits % wordBits == 0 &&
                         zeroWords->dtype() == DType::I32 &&
                         zeroWords->shape() == Shape{scales->shape()[0], outputs * bits / wordBits},
                     "its scales or zero points do not fit its shape");
    const QuantizationSettings& settings = assembly.settings();
    assembly.require(settings.method.empty() || (settings.method == "awq") == isAwq,
                     "its config names the other scheme");
    const bool hasOrder = assembly.optionalPart("g_idx") != nullptr;
    assembly.require(hasOrder || !isTrue(member(settings.config, "desc_act")), "its g_idx is missing");
    Scaling scaling{{1, hasOrder ? 1 : assembly.groupSize(inputs, scales->shape()[0], settings.columnGroups)},
                    transposed(scales)};
    assembly.addColumnGroups(scaling, "g_idx");
    if (isAwq) {
        scaling.zeros = transposed(unpackedCodes(zeroWords, bits, outputs, CodeOrder::EvenThenOdd));
        return scaledTensor(transposed(unpackedCodes(words, bits, outputs, CodeOrder::EvenThenOdd)), scaling);
    }
    const TensorPtr zeros = unpackedCodes(zeroWords, bits, outputs);
    scaling.zeros =
        transposed(isSecondFormat(assembly, *zeros, bits) ? zeros : zeroPointsPlusOne(zeroWords, bits, outputs));
    return scaledTensor(unpackedCodes(transposed(words), bits, inputs), scaling);
}

} // namespace

const Scheme gptqOrAwqScheme{gptqWeightOf, {"qweight", "scales", "qzeros", "g_idx"}, decodeGptq};

} // namespace ws
