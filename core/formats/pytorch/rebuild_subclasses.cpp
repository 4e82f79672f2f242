// Tensor subclasses, whose data are their attributes: torchao's quantized ones, and the shards of distributed ones.

#include "formats/pytorch/rebuild.h"
#include "formats/pytorch/shard.h"
#include "formats/torchao.h"

namespace ws {
namespace {

/// A class with slots saves its attributes as the second of two tables. None if it is absent.
const PickleValue& inState(const PickleValue* state, std::string_view name) {
    static const PickleValue none;
    const PickleValue* found = state != nullptr ? state->entry(name) : nullptr;
    if (found == nullptr && state != nullptr && state->items.size() == 2) {
        found = state->items[1]->entry(name);
    }
    return found != nullptr ? *found : none;
}

bool isShardedInMeshOrder(const PickleValue& specification) {
    return std::ranges::all_of(inState(specification.state, "shard_order").items, [](const PickleValue* entry) {
        const auto& fields = entry->arguments != nullptr ? entry->arguments->items : entry->items;
        const std::optional<Shape> axes = fields.size() == 2 ? fields[1]->sizes() : std::nullopt;
        return axes && std::ranges::is_sorted(*axes);
    });
}

void readPlaces(const PickleValue& specification, size_t rank, ShardEncoding& shard) {
    const Shape coordinates =
        inState(inState(specification.state, "mesh").state, "_coordinate_on_dim").sizes().value_or(Shape());
    const std::vector<const PickleValue*>& placements = inState(specification.state, "placements").items;
    shard.isUnderstood =
        coordinates.size() == placements.size() && !placements.empty() && isShardedInMeshOrder(specification);
    for (size_t axis = 0; shard.isUnderstood && axis < placements.size(); ++axis) {
        const PickleValue& placement = *placements[axis];
        const std::string_view kind = lastPart(placement.calledName());
        ShardEncoding::Place& place = shard.places.emplace_back(coordinates[axis]);
        if (kind != "Replicate") {
            place.dimension = static_cast<size_t>(inState(placement.state, "dim").size().value_or(INT64_MAX));
            place.splitFactor = inState(placement.state, "split_factor").size().value_or(0);
            shard.isUnderstood = place.dimension < rank && kind == (place.splitFactor > 0 ? "_StridedShard" : "Shard");
        }
    }
}

} // namespace

std::optional<StoredTensor> TensorRebuilder::knownSubclass(std::string_view type, const Shape& shape,
                                                           const PickleValue& state) {
    if (type.starts_with("torch.distributed.") && isOneOf(lastPart(type), {"DTensor", "ShardedTensor"})) {
        return shard(type, shape, state);
    }
    if (!type.starts_with("torchao.")) {
        return std::nullopt;
    }
    TorchaoTensor quantized{std::string(lastPart(type)),
                            {},
                            inState(&state, "is_swizzled_scales").integer != 0,
                            asUtf8(lastPart(inState(&state, "target_dtype").globalName())),
                            asUtf8(lastPart(inState(&state, "elem_dtype").globalName()))};
    std::vector<StoredTensor> parts;
    for (const std::string_view part : torchaoParts) {
        if (const PickleValue& value = inState(&state, part); isTensor(value)) {
            parts.push_back({fmt::format(".{}", part), quantized.parts[part] = nested(value).tensor.values});
        }
    }
    const TensorPtr values = quantized.decoded();
    if (!values || values->shape() != shape) {
        return std::nullopt;
    }
    return StoredTensor{.name = "",
                        .values = values,
                        .encoding = makeEncoding(Encoding::Kind::Quantized, quantized.typeName(), std::move(parts))};
}

StoredTensor TensorRebuilder::shard(std::string_view type, const Shape& shape, const PickleValue& state) {
    ShardEncoding encoding{{Encoding::Kind::Shard, std::string(lastPart(type)), {}}};
    if (const PickleValue& local = inState(&state, "_local_tensor"); isTensor(local)) {
        encoding.parts.push_back({".local", nested(local).tensor.values});
        readPlaces(inState(&state, "_spec"), shape.size(), encoding);
    } else {
        for (const PickleValue* piece : item(state, 0).items) {
            encoding.parts.push_back({fmt::format(".local.{}", encoding.parts.size()),
                                      nested(inState(piece->state, "tensor")).tensor.values});
            encoding.offsets.push_back(shapeIn(inState(inState(piece->state, "metadata").state, "shard_offsets")));
        }
    }
    unknownKinds_.insert(asUtf8(type.substr(0, UINT8_MAX)));
    StoredTensor tensor = withoutValues(shape, "the file holds only one rank's share").tensor;
    tensor.encoding = std::make_shared<const ShardEncoding>(std::move(encoding));
    return tensor;
}

} // namespace ws
