#include "base/json.h"
#include "base/scratch.h"
#include "compute/cpu/kernels.h"
#include "model/bnb4.h"

#include <cstring>
#include <utility>

namespace ws {
namespace {

constexpr std::string_view stateMarker = ".quant_state.bitsandbytes__";
constexpr int64_t stateLimit = 1 << 16;
constexpr int64_t blockSizeLimit = 1 << 20;
constexpr int64_t nestedLevelCount = 256;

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
        for (int64_t block = 0; block < blocks.count; ++block) {
            const float scale = groupScales.data<float>()[(blocks.first + block) / scales.nestedBlockSize - firstGroup];
            out[block] = levels[codes.data<uint8_t>()[block]] * scale + scales.nestedOffset;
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

/// Gathers and checks the parts of one weight.
class Assembler {
public:
    Assembler(std::map<std::string, StoredTensor*>& byName, Container& container, std::string name)
        : byName_(byName), container_(container), name_(std::move(name)) {}

    Weight assemble(Job& job, const std::string& stateSuffix) {
        const TensorPtr codes = take("");
        const TensorPtr stateBytes = take(stateSuffix);
        require(stateBytes->bytes() <= stateLimit, "its quantization state is too large");
        const auto state = parseJsonObject<SortedJson>(readAll(job, *stateBytes), container_.path,
                                                       fmt::format("the quantization state of '{}'", name_));
        const std::string type = stateSuffix.substr(stateMarker.size());
        require(type == "nf4" || type == "fp4", "its type is neither nf4 nor fp4");
        const int64_t blockSize = blockSizeIn(state, "blocksize");
        const Shape shape = shapeOf(state, *codes);
        const TensorPtr levels = take(".quant_map");
        require(levels->elements() == nf4LevelCount, "its quant_map does not have 16 levels");
        const Scales scales = takeScales(state, ceilDiv(elementCount(shape), blockSize));

        const ElementType* unpacked = findElementType(&ElementType::name, asText(member(state, "dtype")));
        const bool isWideFloat = unpacked != nullptr && unpacked->kind == NumberKind::Float && unpacked->bytes > 1;
        const TensorPtr values = unlessIncomplete(decodedTensor(codes, scales, levels, shape, blockSize), *codes,
                                                  scales.absmax->elements(), blockSize);
        const Role role = guessRole(name_, DType::F32, shape);
        return {
            name_,
            name_,
            role == Role::Norm ? Role::Linear : role,
            values,
            values,
            std::make_shared<Packing>(Packing{type, codes->dtype(), isWideFloat ? unpacked->id : DType::F32, parts_})};
    }

private:
    void require(bool holds, std::string_view cause) const {
        if (!holds) {
            failAt(container_.path,
                   "the 4-bit weight '{}' cannot be decoded, since {}; download or save the model again.", name_,
                   cause);
        }
    }

    /// A weight whose codes or scales do not fit its shape is still listed and counted, but gives no values.
    TensorPtr unlessIncomplete(TensorPtr decoded, const Tensor& codes, int64_t scales, int64_t blockSize) const {
        const int64_t elements = decoded->elements();
        const int64_t blocks = ceilDiv(elements, blockSize);
        if (parametersInBnb4Storage(codes) >= elements && scales == blocks) {
            return decoded;
        }
        if (scales != blocks) {
            container_.warnings.push_back(
                fmt::format("The 4-bit weight '{}' has {} scales for {} blocks, so its values cannot be read.", name_,
                            scales, blocks));
        }
        return makeTensor(
            DType::F32, decoded->shape(), decoded->key(), [path = container_.path, name = name_](Job&) -> Reader {
                failDamaged(path, "the codes or scales of the 4-bit weight '{}' do not fit its shape", name);
            });
    }

    TensorPtr take(const std::string& suffix) {
        const auto found = byName_.find(name_ + suffix);
        require(found != byName_.end() && found->second->values, fmt::format("'{}{}' is missing", name_, suffix));
        parts_.push_back({suffix, std::exchange(found->second->values, nullptr)});
        return parts_.back().values;
    }

    int64_t blockSizeIn(const SortedJson& state, const char* key) const {
        const int64_t size = asSize(member(state, key)).value_or(0);
        require(size > 0 && size % 2 == 0 && size <= blockSizeLimit, fmt::format("its {} is not valid", key));
        return size;
    }

    Shape shapeOf(const SortedJson& state, const Tensor& codes) const {
        const int64_t stored = parametersInBnb4Storage(codes);
        const SortedJson* recorded = member(state, "shape");
        if (recorded == nullptr || recorded->is_null()) {
            return {stored};
        }
        const Shape shape = asSizes(recorded).value_or(Shape());
        require(!shape.empty() && shape.size() <= rankLimit, "its shape is not valid");
        const int64_t elements = elementCount(shape);
        if (stored - elements != elements % 2) {
            container_.warnings.push_back(fmt::format("The 4-bit weight '{}' disagrees with itself: its shape {} has "
                                                      "{} parameters and its storage holds {}. The shape is counted.",
                                                      name_, formatShape(shape), elements, stored));
        }
        return shape;
    }

    Scales takeScales(const SortedJson& state, int64_t blocks) {
        Scales scales{take(".absmax")};
        if (!state.contains("nested_blocksize")) {
            require(isFloat(scales.absmax->dtype()), "its scales are not floats");
            return scales;
        }
        const SortedJson* offset = member(state, "nested_offset");
        require(offset != nullptr && offset->is_number(), "its nested_offset is not valid");
        scales.nestedAbsmax = take(".nested_absmax");
        scales.nestedLevels = take(".nested_quant_map");
        scales.nestedBlockSize = blockSizeIn(state, "nested_blocksize");
        scales.nestedOffset = offset->get<float>();
        require(scales.absmax->dtype() == DType::U8 && scales.nestedLevels->elements() == nestedLevelCount &&
                    scales.nestedAbsmax->elements() >=
                        ceilDiv(std::min(blocks, scales.absmax->elements()), scales.nestedBlockSize),
                "its double-quantized scales do not fit together");
        return scales;
    }

    std::map<std::string, StoredTensor*>& byName_;
    Container& container_;
    std::string name_;
    std::vector<StoredTensor> parts_;
};

} // namespace

int64_t parametersInBnb4Storage(const Tensor& codes) {
    return checkedMul(checkedMul(codes.elements(), 2), bytesOf(codes.dtype()));
}

std::vector<Weight> takeBnb4Weights(Job& job, std::vector<StoredTensor>& tensors, Container& container) {
    std::map<std::string, StoredTensor*> byName;
    std::vector<Weight> weights;
    for (const StoredTensor& tensor : tensors) {
        const size_t marker = tensor.name.rfind(stateMarker);
        if (marker == std::string::npos) {
            continue;
        }
        if (byName.empty()) {
            for (StoredTensor& each : tensors) {
                byName.emplace(each.name, &each);
            }
        }
        weights.push_back(
            Assembler(byName, container, tensor.name.substr(0, marker)).assemble(job, tensor.name.substr(marker)));
    }
    std::erase_if(tensors, [](const StoredTensor& tensor) { return !tensor.values; });
    return weights;
}

} // namespace ws
