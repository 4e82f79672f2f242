#include "tensor/assembled.h"

#include "base/scratch.h"

#include <cstring>

namespace ws {
namespace {

/// Row-major order is the same within a box as in the whole, so any range of the whole meets a box in one range
/// of the box's own elements. That costs one read for each piece, however the pieces are cut.
class PlacedPiece {
public:
    PlacedPiece(Job& job, const Shape& whole, const Piece& piece)
        : reader_(piece.values->prepare(job)), size_(bytesOf(piece.values->dtype())), offsets_(piece.offsets),
          shape_(piece.values->shape()), strides_(rowMajorStrides(shape_)), wholeStrides_(rowMajorStrides(whole)) {
        for (size_t dim = shape_.size(); dim-- > 0;) {
            run_ *= shape_[dim];
            if (shape_[dim] != whole[dim]) {
                break;
            }
        }
    }

    void copyInto(Range range, std::byte* out) const {
        const int64_t first = elementsBefore(range.first);
        const int64_t end = elementsBefore(range.end());
        if (first == end) {
            return;
        }
        const Scratch own((end - first) * size_);
        reader_.values({first, end - first}, own.data());
        for (int64_t index = first; index < end;) {
            const int64_t count = std::min(run_ - index % run_, end - index);
            std::memcpy(out + (positionOf(index) - range.first) * size_, own.data() + (index - first) * size_,
                        static_cast<size_t>(count * size_));
            index += count;
        }
    }

private:
    /// How many of the piece's elements come before this position of the whole.
    int64_t elementsBefore(int64_t position) const {
        int64_t count = shape_.empty() ? position : 0;
        for (size_t dim = 0; dim < shape_.size(); ++dim) {
            const int64_t index = position / wholeStrides_[dim] - offsets_[dim];
            count += std::clamp<int64_t>(index, 0, shape_[dim]) * strides_[dim];
            if (index < 0 || index >= shape_[dim]) {
                break;
            }
            position %= wholeStrides_[dim];
        }
        return count;
    }

    int64_t positionOf(int64_t element) const {
        int64_t position = 0;
        for (size_t dim = 0; dim < shape_.size(); ++dim) {
            position += (element / strides_[dim] % shape_[dim] + offsets_[dim]) * wholeStrides_[dim];
        }
        return position;
    }

    Reader reader_;
    int64_t size_;
    Shape offsets_;
    Shape shape_;
    Shape strides_;
    Shape wholeStrides_;
    int64_t run_ = 1; // Elements that are neighbours in the whole too.
};

int64_t endOf(const Piece& piece, size_t dim) {
    return checkedAdd(piece.offsets[dim], piece.values->shape()[dim]);
}

bool liesWithin(const Piece& piece, const Shape& shape) {
    bool within = piece.offsets.size() == shape.size() && piece.values->shape().size() == shape.size();
    for (size_t dim = 0; within && dim < shape.size(); ++dim) {
        within = endOf(piece, dim) <= shape[dim];
    }
    return within;
}

bool overlap(const Piece& a, const Piece& b) {
    bool meet = true;
    for (size_t dim = 0; meet && dim < a.offsets.size(); ++dim) {
        meet = a.offsets[dim] < endOf(b, dim) && b.offsets[dim] < endOf(a, dim);
    }
    return meet;
}

} // namespace

bool piecesTile(const Shape& shape, const std::vector<Piece>& pieces) {
    std::vector<const Piece*> filled;
    int64_t covered = 0;
    for (const Piece& piece : pieces) {
        if (piece.values->elements() > 0) {
            filled.push_back(&piece);
            covered = checkedAdd(covered, piece.values->elements());
        }
    }
    if (covered != elementCount(shape) ||
        !std::ranges::all_of(filled, [&](const Piece* piece) { return liesWithin(*piece, shape); })) {
        return false;
    }
    std::ranges::sort(filled, {}, &Piece::offsets);
    for (auto piece = filled.begin(); piece != filled.end(); ++piece) {
        for (auto next = piece + 1; next != filled.end() && (*next)->offsets[0] < endOf(**piece, 0); ++next) {
            if (overlap(**piece, **next)) {
                return false;
            }
        }
    }
    return true;
}

TensorPtr assembledTensor(DType dtype, const Shape& shape, std::vector<Piece> pieces) {
    std::erase_if(pieces, [](const Piece& piece) { return piece.values->elements() == 0; });
    if (pieces.size() == 1) {
        return pieces.front().values;
    }
    KeyBuilder key;
    key.add(makeKey("assembled", dtype, shape));
    for (const Piece& piece : pieces) {
        key.add(piece.offsets);
        key.add(piece.values->key());
    }
    return makeTensor(dtype, shape, key.finish(), [shape, pieces = std::move(pieces)](Job& job) {
        const auto placed = std::make_shared<std::vector<PlacedPiece>>();
        for (const Piece& piece : pieces) {
            job.throwIfCancelled();
            placed->emplace_back(job, shape, piece);
        }
        return Reader{[placed](Range range, std::byte* out) {
            for (const PlacedPiece& piece : *placed) {
                piece.copyInto(range, out);
            }
        }};
    });
}

TensorPtr concatenated(const std::vector<TensorPtr>& parts, size_t dimension) {
    Shape shape = parts.front()->shape();
    Shape offsets(shape.size());
    std::vector<Piece> pieces;
    for (const TensorPtr& part : parts) {
        pieces.push_back({offsets, part});
        offsets[dimension] = endOf(pieces.back(), dimension);
    }
    shape[dimension] = offsets[dimension];
    return assembledTensor(parts.front()->dtype(), shape, std::move(pieces));
}

} // namespace ws
