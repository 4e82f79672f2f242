#include "edit/prune/kept_masks.h"

#include "base/scratch.h"
#include "edit/prune/stack.h"
#include "tensor/cast.h"

#include <cstring>

namespace ws {
namespace {

/// `kept` where `masked` keeps an entry, and else `pruned`. All have one type and shape.
TensorPtr chosenByMask(const TensorPtr& masked, const TensorPtr& kept, const TensorPtr& pruned) {
    const Key key = makeKey("by mask", masked->key(), kept->key(), pruned->key());
    return makeTensor(masked->dtype(), masked->shape(), key, [=](Job& job) {
        return Reader{[masks = masked->prepare(job), first = kept->prepare(job), second = pruned->prepare(job),
                       size = bytesOf(masked->dtype())](Range range, std::byte* out) {
            const Scratch mask(range.count);
            const Scratch others(range.count * size);
            readMask(masks, range, mask.data<uint8_t>());
            first.values(range, out);
            second.values(range, others.data());
            for (int64_t index = 0; index < range.count; ++index) {
                if (mask.data<uint8_t>()[index] == 0) {
                    std::memcpy(out + index * size, others.data() + index * size, static_cast<size_t>(size));
                }
            }
        }};
    });
}

TensorPtr filledLike(const Tensor& tensor, double value) {
    const ElementType* type = &elementType(tensor.dtype());
    return makeTensor(type->id, tensor.shape(), makeKey("filled", type->id, tensor.shape(), value), [=](Job&) {
        return Reader{[=](Range range, std::byte* out) {
            type->fromDouble(value, out);
            for (int64_t byte = type->bytes; byte < range.count * type->bytes; byte *= 2) {
                std::memcpy(out + byte, out, static_cast<size_t>(std::min(byte, range.count * type->bytes - byte)));
            }
        }};
    });
}

bool isMasked(const Weight& weight) {
    return weight.encoding && weight.encoding->kind == Encoding::Kind::Masked;
}

/// What the weight was before any pruning, in its present layout. Null where other steps have made that unknown.
TensorPtr unprunedValues(const Draft& draft, const Weight& weight, const Weight& opened) {
    const bool hasMerged = !draft.otherSources.empty();
    if (isMasked(opened)) {
        const bool keepsLayout = weight.reference->key() == opened.values->key();
        return keepsLayout && !hasMerged ? opened.encoding->parts.front().values : nullptr;
    }
    if (!hasMerged) {
        return weight.reference;
    }
    const TensorPtr& merged = draft.prunings.at(weight.id)->unpruned();
    return merged->shape() == weight.values->shape() ? merged : nullptr;
}

} // namespace

void keepMasks(Draft& draft, const Model& source) {
    int64_t count = 0;
    std::vector<std::string> zeroed;
    for (size_t index = 0; index < draft.model.weights.size(); ++index) {
        Weight& weight = draft.model.weights[index];
        const Weight& opened = index < source.weights.size() ? source.weights[index] : weight;

        if (weight.isDropped || (!isMasked(opened) && !draft.prunings.contains(weight.id))) {
            continue;
        }
        const TensorPtr& values = weight.values;
        TensorPtr hidden = unprunedValues(draft, weight, opened);
        if (!hidden) {
            hidden = values;
            zeroed.push_back(weight.name);
        }
        weight.packing = std::make_shared<const Packing>(
            Packing{weight.writtenTypeName(),
                    values->dtype(),
                    values->dtype(),
                    {{"_orig", chosenByMask(values, values, castTensor(hidden, values->dtype()))},
                     {"_mask", chosenByMask(values, filledLike(*values, 1), filledLike(*values, 0))}}});
        weight.conv1d = false; // Only the packing of a quantization turns it.
        draft.fitsConfig = false;
        ++count;
    }
    if (!zeroed.empty()) {
        draft.warnings.push_back(fmt::format(
            "Other steps lose the values under the masks of {}, which are written as zeros.", listSome(zeroed)));
    }
    if (count > 0 && draft.model.hasConfig()) {
        draft.warnings.emplace_back("transformers' from_pretrained does not read masks, and would initialise the "
                                    "pruned weights afresh; export without the masks for that.");
    }
    if (count == 0) {
        draft.warnings.emplace_back("Nothing is pruned, so there are no masks to keep.");
    } else {
        draft.notes.emplace_back("Each pruned weight is written twice, as _orig and _mask. To load them, first call "
                                 "torch.nn.utils.prune.identity on those modules.");
    }
}

} // namespace ws
