// The layout is described in model/bnb4.h.

#include "base/limits.h"
#include "base/scratch.h"
#include "compute/cpu/four_bit.h"
#include "compute/cpu/kernels.h"
#include "model/packed/assembly.h"

#include <cstring>

namespace ws {
namespace {

constexpr std::string_view nf4State = ".quant_state.bitsandbytes__nf4";
constexpr std::string_view fp4State = ".quant_state.bitsandbytes__fp4";
constexpr int64_t stateLimit = 1 << 16;
constexpr int64_t blockSizeLimit = 1 << 20;

struct Scales {
    TensorPtr absmax;
    TensorPtr nestedAbsmax{}; // Null without double quantization.
    TensorPtr nestedLevels{};
    int64_t nestedBlockSize = 0;
    float nestedOffset = 0;
};

std::vector<float> allFloats(Job& job, const Tensor& tensor) {
    std::vector<float> values(static_cast<size_t>(tensor.elements()));
    cpu::readFloats(tensor.prepare(job), tensor.dtype(), {0, tensor.elements()}, values.data());
    return values;
}

std::function<void(Range, float*)> prepareScales(Job& job, const Scales& scales) {
    const Reader absmax = scales.absmax->prepare(job);
    if (!scales.nestedAbsmax) {
        return [absmax, dtype = scales.absmax->dtype()](Range blocks, float* out) {
            cpu::readFloats(absmax, dtype, blocks, out);
        };
    }
    return [absmax, scales, outer = scales.nestedAbsmax->prepare(job),
            levels = allFloats(job, *scales.nestedLevels)](Range blocks, float* out) {
        const int64_t firstGroup = blocks.first / scales.nestedBlockSize;
        const Range groups{firstGroup, ceilDiv(blocks.end(), scales.nestedBlockSize) - firstGroup};
        const Scratch groupScales(groups.count * int64_t{sizeof(float)});
        const Scratch codes(blocks.count);
        cpu::readFloats(outer, scales.nestedAbsmax->dtype(), groups, groupScales.data<float>());
        absmax.values(blocks, codes.data());
        for (int64_t group = 0, done = 0; group < groups.count; ++group) {
            const int64_t end =
                std::min(blocks.count, (firstGroup + group + 1) * scales.nestedBlockSize - blocks.first);
            cpu::decodeNestedScales({levels.data(), groupScales.data<float>()[group], scales.nestedOffset},
                                    codes.data<uint8_t>() + done, end - done, out + done);
            done = end;
        }
    };
}

TensorPtr decodedTensor(const TensorPtr& codes, const Scales& scales, const TensorPtr& levelTable, const Shape& shape,
                        int64_t blockSize) {
    const Key key = makeKey("bnb4", codes->key(), scales.absmax->key(), shape, blockSize);
    return makeTensor(DType::F32, shape, key, [=](Job& job) {
        return Reader{[=, stored = codes->prepare(job), readScales = prepareScales(job, scales),
                       levels = allFloats(job, *levelTable)](Range range, std::byte* out) {
            const Range blocks{range.first / blockSize, ceilDiv(range.end(), blockSize) - range.first / blockSize};
            const int64_t first = blocks.first * blockSize;
            const int64_t count = range.end() - first;
            // The codes are read in whole storage elements, which may start before the first byte wanted.
            const int64_t size = bytesOf(codes->dtype());
            const Range units{first / 2 / size, ceilDiv(ceilDiv(range.end(), 2), size) - first / 2 / size};
            const Scratch bytes(units.count * size);
            const Scratch absmax(blocks.count * int64_t{sizeof(float)});
            const Scratch decoded(count * int64_t{sizeof(float)});
            stored.values(units, bytes.data());
            readScales(blocks, absmax.data<float>());
            cpu::decode4Bit(
                {bytes.data<uint8_t>() + first / 2 % size, absmax.data<float>(), levels.data(), count, blockSize},
                decoded.data<float>());
            std::memcpy(out, decoded.data<float>() + (range.first - first),
                        static_cast<size_t>(range.count) * sizeof(float));
        }};
    });
}

std::string bnb4WeightOf(const StoredTensor& tensor, const TensorPool& pool, const QuantizationSettings& settings) {
    // The codes are always one column.
    const Shape& shape = tensor.values->shape();
    if (shape.size() != 2 || shape[1] != 1) {
        return "";
    }
    const auto has = [&](std::string_view part) { return pool.find(partName(tensor.name, part)) != nullptr; };
    const DType dtype = tensor.values->dtype();
    const bool isStatedStorage = isTrue(member(settings.config, "load_in_4bit")) && isInNumberedBlock(tensor.name) &&
                                 asText(member(settings.config, "bnb_4bit_quant_storage")) == elementType(dtype).name;
    const bool looksPacked =
        lastPart(tensor.name) == "weight" && shape[0] > 1 && (dtype == DType::U8 || isStatedStorage);
    return looksPacked || has(nf4State) || has(fp4State) || has(".absmax") ? tensor.name : "";
}

int64_t blockSizeIn(const Assembly& assembly, const SortedJson& state, const char* key) {
    const int64_t size = asSize(member(state, key)).value_or(0);
    assembly.require(size > 0 && size % 2 == 0 && size <= blockSizeLimit, fmt::format("its {} is not valid", key));
    return size;
}

Shape shapeOf(const Assembly& assembly, const SortedJson& state, int64_t stored) {
    const SortedJson* recorded = member(state, "shape");
    if (recorded == nullptr || recorded->is_null()) {
        return {stored};
    }
    Shape shape = asSizes(recorded).value_or(Shape());
    assembly.require(!shape.empty() && shape.size() <= limits::rank, "its shape is not valid");
    const int64_t elements = elementCount(shape);
    if (stored - elements != elements % 2) {
        assembly.container().warnings.push_back(
            fmt::format("The 4-bit weight '{}' disagrees with itself: its shape {} has {} parameters and its storage "
                        "holds {}. The shape is counted.",
                        assembly.name(), formatShape(shape), elements, stored));
    }
    return shape;
}

Scales scalesOf(const Assembly& assembly, const SortedJson& state, int64_t blocks) {
    Scales scales{assembly.part(".absmax")};
    assembly.require(scales.absmax->elements() == blocks, "its scales do not fit its shape");
    if (!state.contains("nested_blocksize")) {
        assembly.require(isFloat(scales.absmax->dtype()), "its scales are not floats");
        return scales;
    }
    const std::optional<double> offset = asNumber(member(state, "nested_offset"));
    assembly.require(offset && std::abs(*offset) <= std::numeric_limits<float>::max(),
                     "its nested_offset is not valid");
    scales.nestedAbsmax = assembly.part(".nested_absmax");
    scales.nestedLevels = assembly.part(".nested_quant_map");
    scales.nestedBlockSize = blockSizeIn(assembly, state, "nested_blocksize");
    scales.nestedOffset = static_cast<float>(offset.value_or(0));
    assembly.require(scales.absmax->dtype() == DType::U8 && scales.nestedLevels->elements() == nestedLevelCount &&
                         scales.nestedAbsmax->elements() >= ceilDiv(blocks, scales.nestedBlockSize),
                     "its double-quantized scales do not fit together");
    return scales;
}

TensorPtr decodeBnb4(Assembly& assembly) {
    const TensorPtr codes = assembly.part("");
    // Two to a byte, whatever element type the bytes are stored as.
    const int64_t stored = checkedMul(checkedMul(codes->elements(), 2), bytesOf(codes->dtype()));
    assembly.setShape({stored});
    const bool isFp4 = assembly.optionalPart(fp4State) != nullptr;
    const TensorPtr stateBytes = assembly.optionalPart(isFp4 ? fp4State : nf4State);
    assembly.packing().type = isFp4 ? "fp4" : stateBytes ? "nf4" : "4bit";
    assembly.require(stateBytes != nullptr, "its quantization state is missing");
    assembly.require(stateBytes->bytes() <= stateLimit, "its quantization state is too large");
    const auto state = parseJsonObject<SortedJson>(readAll(assembly.job(), *stateBytes), assembly.container().path,
                                                   fmt::format("the quantization state of '{}'", assembly.name()));
    const Shape shape = shapeOf(assembly, state, stored);
    assembly.setShape(shape);
    assembly.require(stored >= elementCount(shape), "its codes do not fit its shape");
    const ElementType* unpacked = findElementType(&ElementType::name, asText(member(state, "dtype")));
    assembly.packing().unpackedType = unpacked != nullptr && isWideFloat(unpacked->id) ? unpacked->id : DType::F32;
    const int64_t blockSize = blockSizeIn(assembly, state, "blocksize");
    const Scales scales = scalesOf(assembly, state, ceilDiv(elementCount(shape), blockSize));
    assembly.packing().blockSize = blockSize;
    assembly.packing().hasNestedScales = scales.nestedAbsmax != nullptr;
    const TensorPtr levels = assembly.part(".quant_map");
    assembly.require(levels->elements() == nf4LevelCount, "its quant_map does not have 16 levels");
    return decodedTensor(codes, scales, levels, shape, blockSize);
}

} // namespace

const Scheme bnb4Scheme{
    bnb4WeightOf, {"", nf4State, fp4State, ".absmax", ".quant_map", ".nested_absmax", ".nested_quant_map"}, decodeBnb4};

} // namespace ws
