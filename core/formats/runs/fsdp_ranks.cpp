// Each rank of FSDP saves a state dict of its own, whose tensors say where in the whole they lie.

#include "base/paths.h"
#include "formats/format.h"
#include "formats/pytorch/shard.h"
#include "formats/runs/rank_files.h"
#include "tensor/assembled.h"

#include <numeric>
#include <set>

namespace ws {
namespace {

using Shards = std::vector<const ShardEncoding*>;

/// Null unless the parts fit together.
TensorPtr joinedAlong(std::vector<TensorPtr> parts, size_t dimension) {
    if (std::ranges::count(parts, nullptr) > 0) {
        return nullptr;
    }
    // With fewer rows than ranks, the last hold nothing, in any shape.
    parts.erase(std::remove_if(parts.begin() + 1, parts.end(), [](auto& part) { return part->elements() == 0; }),
                parts.end());
    const Tensor& first = *parts.front();
    const bool fit = std::ranges::all_of(parts, [&](const TensorPtr& part) {
        Shape shape = part->shape();
        if (shape.size() != first.shape().size() || dimension >= shape.size()) {
            return false;
        }
        shape[dimension] = first.shape()[dimension];
        return shape == first.shape() && part->dtype() == first.dtype();
    });
    return parts.size() == 1 ? parts.front() : fit ? concatenated(parts, dimension) : nullptr;
}

/// `axes` are those of the mesh, in the order in which they cut.
TensorPtr joinedOverMesh(const Shards& shards, std::span<const size_t> axes) {
    if (axes.empty()) {
        return shards.front()->parts.front().values;
    }
    std::map<int64_t, Shards> byCoordinate;
    for (const ShardEncoding* shard : shards) {
        byCoordinate[shard->places[axes.front()].coordinate].push_back(shard);
    }
    const std::optional<size_t> dimension = shards.front()->places[axes.front()].dimension;
    std::vector<TensorPtr> parts;
    for (const auto& group : byCoordinate) {
        parts.push_back(joinedOverMesh(group.second, axes.subspan(1)));
        if (!dimension) {
            return parts.front();
        }
    }
    return joinedAlong(std::move(parts), dimension.value_or(0));
}

/// FSDP over tensor parallelism has its axis first in the mesh, and cuts last. Empty for any other use of strides.
std::vector<size_t> cuttingOrder(const Shards& shards) {
    const std::vector<ShardEncoding::Place>& places = shards.front()->places;
    std::vector<size_t> axes(places.size());
    std::iota(axes.begin(), axes.end(), 0);
    const auto strided =
        std::ranges::stable_partition(axes, [&](size_t axis) { return places[axis].splitFactor == 0; });
    for (const size_t axis : strided) {
        int64_t later = 1;
        for (size_t other = axis + 1; other < places.size(); ++other) {
            std::set<int64_t> coordinates;
            for (const ShardEncoding* shard : shards) {
                coordinates.insert(shard->places[other].coordinate);
            }
            later = checkedMul(later, places[other].dimension == places[axis].dimension ? std::ssize(coordinates) : 1);
        }
        if (strided.size() > 1 || later != places[axis].splitFactor) {
            return {};
        }
    }
    return axes;
}

TensorPtr joinedByOffsets(const Shards& shards, const Shape& shape) {
    std::map<Shape, TensorPtr> byOffsets; // Replicas repeat a piece.
    for (const ShardEncoding* shard : shards) {
        for (size_t part = 0; part < shard->offsets.size(); ++part) {
            if (shard->parts[part].values->elements() > 0) {
                byOffsets.emplace(shard->offsets[part], shard->parts[part].values);
            }
        }
    }
    std::vector<Piece> pieces;
    pieces.reserve(byOffsets.size());
    for (const auto& [offsets, values] : byOffsets) {
        pieces.push_back({offsets, values});
    }
    const DType dtype = pieces.empty() ? DType::F32 : pieces.front().values->dtype();
    const bool agree = std::ranges::all_of(pieces, [&](const Piece& piece) { return piece.values->dtype() == dtype; });
    return agree && piecesTile(shape, pieces) ? assembledTensor(dtype, shape, std::move(pieces)) : nullptr;
}

/// Null unless the shares make the whole.
TensorPtr joinedShares(const std::vector<StoredTensor>& shares) {
    const Shape& shape = shares.front().values->shape();
    Shards shards;
    for (const StoredTensor& share : shares) {
        if (!share.encoding || share.encoding->kind != Encoding::Kind::Shard) {
            return nullptr;
        }
        shards.push_back(static_cast<const ShardEncoding*>(share.encoding.get()));
        const auto cutOf = [](const ShardEncoding::Place& place) {
            return std::pair(place.dimension, place.splitFactor);
        };
        if (!shards.back()->isUnderstood || share.values->shape() != shape ||
            !std::ranges::equal(shards.back()->places, shards.front()->places, {}, cutOf, cutOf)) {
            return nullptr;
        }
    }
    if (shards.front()->places.empty()) {
        return joinedByOffsets(shards, shape);
    }
    const std::vector<size_t> axes = cuttingOrder(shards);
    const TensorPtr whole = axes.empty() ? nullptr : joinedOverMesh(shards, axes);
    return whole && whole->shape() == shape ? whole : nullptr;
}

/// By their starts. Tensor parallelism without DTensors leaves slices that nothing describes.
bool differAsWeights(Job& job, const std::vector<StoredTensor>& copies) {
    const Tensor& first = *copies.front().values;
    // The buffers of replicas may differ.
    const bool isWeight = first.shape().size() > 1 || isOneOf(lastPart(copies.front().name), {"weight", "bias"});
    if (!isWeight || first.elements() == 0 || !first.whyUnreadable().empty()) {
        return false;
    }
    const auto startOfValues = [&](const Tensor& tensor) {
        std::vector<double> values(static_cast<size_t>(std::min<int64_t>(tensor.elements(), 64)));
        readDoubles(tensor.prepare(job), tensor.dtype(), {0, std::ssize(values)}, values.data());
        return makeKey("start", values);
    };
    return std::ranges::any_of(copies, [&, own = startOfValues(first)](const StoredTensor& copy) {
        return copy.values->shape() != first.shape() || startOfValues(*copy.values) != own;
    });
}

bool isShare(const StoredTensor& tensor) {
    return tensor.encoding && tensor.encoding->kind == Encoding::Kind::Shard;
}

void joinShares(Job& job, const fs::path& folder, std::map<std::string, std::vector<StoredTensor>>& byName,
                Checkpoint& checkpoint) {
    Container& container = checkpoint.container;
    std::vector<std::string> unjoined;
    std::vector<std::string> differing;
    for (auto& [name, shares] : byName) {
        job.throwIfCancelled();
        StoredTensor tensor = shares.front();
        if (isShare(tensor)) {
            tensor.values = joinedShares(shares);
            tensor.encoding = nullptr;
        } else if (tensor.use == StoredTensor::Use::Unknown && differAsWeights(job, shares)) {
            differing.push_back(name);
        }
        if (tensor.values) {
            checkpoint.tensors.push_back(std::move(tensor));
        } else {
            unjoined.push_back(name);
        }
    }
    if (!unjoined.empty() && container.damage.empty()) {
        container.damage.push_back(fmt::format(
            "{}: the ranks' shares do not make the whole of {}; add the files of the last ranks if they are missing, "
            "or else gather the model with PyTorch.",
            folder.string(), listSome(unjoined)));
    }
    if (!differing.empty()) {
        container.doubt(fmt::format(
            "The ranks differ in {}, and nothing says how these join, so the first's are shown.", listSome(differing)));
        container.exportRefusal = fmt::format(
            "nothing says how the ranks of {} join; gather it with the code that trained it", listSome(differing));
    }
}

} // namespace

bool readFsdpRanks(Job& job, const RankFiles& files, Checkpoint& checkpoint) {
    Container& container = checkpoint.container;
    container.format = &fsdpFormat;
    files.areAllThere(container);
    std::map<std::string, std::vector<StoredTensor>> byName;
    bool anySharded = false;
    for (int64_t rank = 0; rank < files.count; ++rank) {
        Checkpoint own;
        if (isMissing(files.pathOf(rank))) {
            continue;
        }
        readFileOfSet(job, files.pathOf(rank), own);
        container.includeFilesOf(own.container);
        if (rank == 0) {
            container.plainValues = own.container.plainValues;
            container.savedValues = own.container.savedValues;
        }
        anySharded = anySharded || std::ranges::any_of(own.tensors, isShare);
        for (StoredTensor& tensor : own.tensors) {
            byName[tensor.name].push_back(std::move(tensor));
        }
    }
    joinShares(job, files.folder, byName, checkpoint);
    return anySharded;
}

} // namespace ws
