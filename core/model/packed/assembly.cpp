#include "model/packed/assembly.h"

#include "model/packed/convrot.h"
#include "tensor/layout.h"

#include <bit>

namespace ws {

TensorPtr Assembly::optionalPart(std::string_view part) const {
    const auto found = std::ranges::find(packing_.parts, part, &StoredTensor::name);
    return found == packing_.parts.end() ? nullptr : found->values;
}

TensorPtr Assembly::part(std::string_view part) const {
    TensorPtr found = optionalPart(part);
    if (!found) {
        throw Flaw(fmt::format("its {} is missing", lastPart(partName(name_, part))));
    }
    return found;
}

void Assembly::require(bool holds, std::string_view cause) const {
    if (!holds) {
        throw Flaw(std::string(cause));
    }
}

void Assembly::requireKnown(bool holds, std::string_view variant) const {
    if (!holds) {
        throw UnknownVariant(std::string(variant));
    }
}

const ComfyLayer* Assembly::comfyLayer() const {
    const auto found = settings_.comfyLayers.find(name_);
    return found != settings_.comfyLayers.end() ? &found->second : nullptr;
}

TensorPtr Assembly::decoded(const Microscaled& parts) {
    setShape(parts.shape());
    packing_.unpackedType = settings_.modelType.value_or(DType::BF16);
    TensorPtr values = parts.decoded();
    require(values != nullptr, "its scales do not fit its shape");
    return values;
}

TensorPtr Assembly::withoutRotation(TensorPtr values) const {
    const int64_t group = comfyLayer() != nullptr ? comfyLayer()->rotationGroup : 0;
    if (group == 0) {
        return values;
    }
    requireKnown(isConvrotGroup(group) && values->shape().size() == 2 && values->shape()[1] % group == 0,
                 fmt::format("a rotation of {} values in a weight of {}", group, formatShape(values->shape())));
    return convrotTensor(std::move(values), group);
}

TensorPtr Assembly::scales(std::string_view part) {
    TensorPtr found = this->part(part);
    requireKnown(isFloat(found->dtype()), "scales that are not floats");
    packing_.unpackedType = settings_.modelType.value_or(isWideFloat(found->dtype()) ? found->dtype() : DType::F32);
    return found;
}

int64_t Assembly::groupSize(int64_t length, int64_t groups, const std::set<int64_t>& stated) const {
    if (groups == 1 || groups == length) {
        return groups == 1 ? length : 1;
    }
    const auto fits = [&](int64_t size) { return size > 0 && groups > 0 && ceilDiv(length, size) == groups; };
    std::vector<int64_t> sizes;
    std::ranges::copy_if(stated, std::back_inserter(sizes), fits);
    if (stated.empty() && groups > 0) {
        // Without a config, groups are a power of two, or else divide the length.
        const auto power = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(ceilDiv(length, groups))));
        if (fits(power) || length % groups == 0) {
            sizes.push_back(fits(power) ? power : length / groups);
        }
    }
    require(sizes.size() == 1 && fits(sizes[0]), "its scales fit no one group size");
    return sizes[0];
}

Scaling Assembly::scalingBy(TensorPtr scales) const {
    const Shape codes = shape();
    Shape layout = scales->elements() == 1 ? Shape() : scales->shape();
    require(!codes.empty() && layout.size() <= codes.size(), "its scales do not fit its shape");
    layout.resize(codes.size(), 1);
    Scaling scaling{{}, reshaped(std::move(scales), layout)};
    for (size_t dim = 0; dim < codes.size(); ++dim) {
        const bool isLast = dim + 1 == codes.size();
        scaling.group.push_back(
            groupSize(codes[dim], layout[dim], isLast ? settings_.columnGroups : settings_.rowGroups));
    }
    return scaling;
}

void Assembly::addColumnGroups(Scaling& scaling, std::string_view part) const {
    scaling.groupOfColumn = optionalPart(part);
    require(!scaling.groupOfColumn || scaling.groupOfColumn->elements() == shape().back(),
            "its g_idx does not fit its shape");
    scaling.badGroup =
        fmt::format("{}: the g_idx of '{}' names a group that has no scale; download or save the model again.",
                    container_.path.string(), name_);
}

} // namespace ws
