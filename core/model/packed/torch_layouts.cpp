#include "model/packed/torch_layouts.h"

#include "architecture/role.h"
#include "base/scratch.h"
#include "model/packed/pool.h"

#include <cmath>

namespace ws {
namespace {

constexpr std::string_view originalSuffix = "_orig";
constexpr std::string_view packedMark = "_packed_params";

/// Multiplies as PyTorch does, so a NaN under the mask stays one, and is then not counted as pruned.
struct Masker {
    Reader original;
    Reader factors;
    const ElementType* type;
    DType factorType;

    void read(Range range, std::byte* out, uint8_t* kept) const {
        const Scratch memory(2 * range.count * int64_t{sizeof(double)});
        auto* values = memory.data<double>();
        double* factor = values + range.count;
        original.values(range, out);
        type->toDoubles(out, range.count, values);
        readDoubles(factors, factorType, range, factor);
        for (int64_t index = 0; index < range.count; ++index) {
            const bool isPruned = factor[index] == 0 && std::isfinite(values[index]);
            if (factor[index] != 1) {
                type->fromDouble(isPruned ? 0 : values[index] * factor[index], out + index * type->bytes);
            }
            if (kept != nullptr) {
                kept[index] = isPruned ? 0 : 1;
            }
        }
    }
};

TensorPtr maskedTensor(const TensorPtr& original, const TensorPtr& mask) {
    return makeTensor(original->dtype(), original->shape(), makeKey("masked", original->key(), mask->key()),
                      [=](Job& job) {
                          const Masker masker{original->prepare(job), mask->prepare(job),
                                              &elementType(original->dtype()), mask->dtype()};
                          return Reader{[masker](Range range, std::byte* out) { masker.read(range, out, nullptr); },
                                        [masker](Range range, uint8_t* out) {
                                            const Scratch values(range.count * masker.type->bytes);
                                            masker.read(range, values.data(), out);
                                        }};
                      });
}

void markAsBuffer(const TensorPool& pool, const std::string& name) {
    if (StoredTensor* tensor = pool.entry(name); tensor != nullptr && !tensor->requiresGrad.has_value()) {
        tensor->use = StoredTensor::Use::Buffer;
    }
}

/// The name that the tensor should have, if another.
std::string foldOriginal(StoredTensor& tensor, TensorPool& pool) {
    std::string name = tensor.name.substr(0, tensor.name.size() - originalSuffix.size());
    // Spectral norm uses the same suffix, beside two vectors that are not trained.
    markAsBuffer(pool, name + "_u");
    markAsBuffer(pool, name + "_v");
    const Tensor* mask = pool.find(name + "_mask");
    if (mask == nullptr || mask->shape() != tensor.values->shape() || !isWideFloat(tensor.values->dtype()) ||
        pool.find(name) != nullptr) {
        return "";
    }
    tensor.encoding = makeEncoding(Encoding::Kind::Masked, "masked",
                                   {{"_orig", tensor.values}, {"_mask", pool.take(name + "_mask")}});
    tensor.values = maskedTensor(tensor.values, tensor.encoding->parts[1].values);
    return name;
}

} // namespace

void foldTorchLayouts(std::vector<StoredTensor>& tensors) {
    TensorPool pool(tensors);
    std::map<std::string, StoredTensor*> renamed;
    for (StoredTensor& tensor : tensors) {
        if (!tensor.values) {
            continue;
        }
        std::string name;
        if (tensor.name.ends_with(originalSuffix)) {
            name = foldOriginal(tensor, pool);
        } else if (const size_t mark = tensor.name.find(packedMark); mark != std::string::npos) {
            const size_t rank = tensor.values->shape().size();
            name = rank == 0 || !isFloat(tensor.values->dtype())
                       ? ""
                       : tensor.name.substr(0, mark) + (rank > 1 ? "weight" : "bias");
        } else if (lastPart(tensor.name) == "zero_point") {
            markAsBuffer(pool, siblingOf(tensor.name, "scale"));
        }
        if (!name.empty() && pool.find(name) == nullptr) {
            renamed.emplace(std::move(name), &tensor);
        }
    }
    // Only now, since the pool knows the tensors by their old names.
    for (const auto& [name, tensor] : renamed) {
        tensor->name = name;
    }
}

} // namespace ws
