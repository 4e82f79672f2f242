#include "tensor/layout.h"

#include "base/scratch.h"

#include <cstring>

namespace ws {
namespace {

using ReadBytes = std::function<void(Range, std::byte*)>;

/// Copies `count` elements that lie `fromStride` elements apart to places `toStride` apart.
void copyStrided(const std::byte* from, int64_t fromStride, std::byte* to, int64_t toStride, int64_t count,
                 int64_t size) {
    // With a constant size the copy is one instruction.
    const auto copyEach = [&](auto bytes) {
        for (int64_t index = 0; index < count; ++index) {
            std::memcpy(to + index * toStride * bytes, from + index * fromStride * bytes, static_cast<size_t>(bytes));
        }
    };
    switch (size) {
    case 2:
        return copyEach(std::integral_constant<int64_t, 2>());
    case 4:
        return copyEach(std::integral_constant<int64_t, 4>());
    default:
        return copyEach(size);
    }
}

/// Gathers a range of a strided view. The range is cut into boxes, and each box is read in the source's
/// own order, so that a transposed matrix costs one read per source row and not one per element.
class Gather {
public:
    Gather(ReadBytes source, int64_t size, Shape shape, Shape strides)
        : source_(std::move(source)), size_(size), shape_(std::move(shape)), strides_(std::move(strides)),
          outStrides_(rowMajorStrides(shape_)) {}

    void operator()(Range range, std::byte* out) const {
        while (range.count > 0) {
            // The largest box that starts here: whole slices of the outermost dimension that allows it.
            size_t dim = 0;
            while (range.first % outStrides_[dim] != 0 || range.count < outStrides_[dim]) {
                ++dim;
            }
            std::vector<Axis> box;
            int64_t start = 0;
            for (size_t each = 0; each < shape_.size(); ++each) {
                const int64_t index = range.first / outStrides_[each] % shape_[each];
                start += index * strides_[each];
                if (each >= dim) {
                    const int64_t length = std::min(shape_[each] - index, range.count / outStrides_[each]);
                    box.push_back({length, strides_[each], outStrides_[each]});
                }
            }
            const int64_t taken = box.front().length * box.front().outStride;
            std::ranges::stable_sort(box, std::greater(), &Axis::stride);
            readBox(box, start, out);
            out += taken * size_;
            range = {range.first + taken, range.count - taken};
        }
    }

private:
    struct Axis {
        int64_t length;
        int64_t stride;
        int64_t outStride;
    };

    void readBox(std::span<const Axis> box, int64_t start, std::byte* out) const {
        int64_t extent = 1;
        int64_t wanted = 1;
        for (const Axis& axis : box) {
            extent += (axis.length - 1) * axis.stride;
            wanted *= axis.length;
        }
        // One read that includes some unwanted elements is faster than many small ones.
        constexpr int64_t worthOneRead = 1024;
        if (extent <= 4 * wanted + worthOneRead) {
            const Scratch span(extent * size_);
            source_({start, extent}, span.data());
            scatter(box, span.data(), out);
            return;
        }
        const Axis& outer = box.front();
        for (int64_t index = 0; index < outer.length; ++index) {
            readBox(box.subspan(1), start + index * outer.stride, out + index * outer.outStride * size_);
        }
    }

    void scatter(std::span<const Axis> box, const std::byte* from, std::byte* out) const {
        const Axis outer = box.empty() ? Axis{1, 1, 1} : box.front();
        if (box.size() <= 1) {
            copyStrided(from, outer.stride, out, outer.outStride, outer.length, size_);
            return;
        }
        for (int64_t index = 0; index < outer.length; ++index) {
            scatter(box.subspan(1), from + index * outer.stride * size_, out + index * outer.outStride * size_);
        }
    }

    ReadBytes source_;
    int64_t size_;
    Shape shape_;
    Shape strides_;
    Shape outStrides_;
};

} // namespace

TensorPtr fileTensor(InputFilePtr file, int64_t offset, DType dtype, Shape shape) {
    const Key key = makeKey("stored", file->identity(), offset, dtype, shape);
    return makeTensor(dtype, std::move(shape), key, [file = std::move(file), offset, size = bytesOf(dtype)](Job&) {
        file->requireUnchanged();
        return Reader{[file, offset, size](Range range, std::byte* out) {
            file->read(offset + range.first * size, range.count * size, out);
        }};
    });
}

TensorPtr viewOfBytes(TensorPtr bytes, int64_t offset, DType dtype, Shape shape) {
    const Key key = makeKey("view", bytes->key(), offset, dtype, shape);
    return makeTensor(dtype, std::move(shape), key,
                      [bytes = std::move(bytes), offset, size = bytesOf(dtype)](Job& job) {
                          return Reader{[read = bytes->prepare(job).values, offset, size](Range range, std::byte* out) {
                              read({offset + range.first * size, range.count * size}, out);
                          }};
                      });
}

TensorPtr sliced(TensorPtr source, int64_t first, Shape shape) {
    const DType dtype = source->dtype();
    const Key key = makeKey("slice", source->key(), first, shape);
    return makeTensor(dtype, std::move(shape), key, [source = std::move(source), first](Job& job) {
        return Reader{[read = source->prepare(job).values, first](Range range, std::byte* out) {
            read({first + range.first, range.count}, out);
        }};
    });
}

TensorPtr byteSwapped(TensorPtr source) {
    const ElementType& type = elementType(source->dtype());
    const int64_t unit = type.kind == NumberKind::Complex ? type.bytes / 2 : type.bytes;
    if (unit == 1) {
        return source;
    }
    const Shape shape = source->shape();
    const Key key = makeKey("swapped", source->key());
    return makeTensor(type.id, shape, key, [source = std::move(source), unit, size = type.bytes](Job& job) {
        return Reader{[read = source->prepare(job).values, unit, size](Range range, std::byte* out) {
            read(range, out);
            for (int64_t at = 0; at < range.count * size; at += unit) {
                std::reverse(out + at, out + at + unit);
            }
        }};
    });
}

bool isContiguous(const Shape& shape, const Shape& strides) {
    if (elementCount(shape) == 0) {
        return true;
    }
    int64_t expected = 1;
    for (size_t dim = shape.size(); dim-- > 0; expected *= shape[dim]) {
        if (shape[dim] != 1 && strides[dim] != expected) {
            return false;
        }
    }
    return true;
}

int64_t stridedExtent(const Shape& shape, const Shape& strides) {
    if (elementCount(shape) == 0) {
        return 0;
    }
    int64_t extent = 1;
    for (size_t dim = 0; dim < shape.size(); ++dim) {
        extent = checkedAdd(extent, checkedMul(shape[dim] - 1, strides[dim]));
    }
    return extent;
}

TensorPtr stridedView(TensorPtr source, Shape shape, Shape strides) {
    if (isContiguous(shape, strides)) {
        return reshaped(std::move(source), std::move(shape));
    }
    const DType dtype = source->dtype();
    const Key key = makeKey("strided", source->key(), shape, strides);
    return makeTensor(dtype, shape, key, [source = std::move(source), shape, strides = std::move(strides)](Job& job) {
        const Reader flat = source->prepare(job);
        Reader view{Gather(flat.values, bytesOf(source->dtype()), shape, strides)};
        if (flat.mask) {
            const ReadBytes maskBytes = [flat](Range range, std::byte* out) {
                flat.mask(range, reinterpret_cast<uint8_t*>(out));
            };
            view.mask = [gather = Gather(maskBytes, 1, shape, strides)](Range range, uint8_t* out) {
                gather(range, reinterpret_cast<std::byte*>(out));
            };
        }
        return view;
    });
}

TensorPtr transposed(const TensorPtr& matrix) {
    Shape shape = matrix->shape();
    Shape strides = rowMajorStrides(shape);
    std::swap(shape.end()[-2], shape.back());
    std::swap(strides.end()[-2], strides.back());
    return stridedView(matrix, shape, strides);
}

TensorPtr fromColumnMajor(TensorPtr source, const Shape& shape) {
    const Shape reversed = rowMajorStrides({shape.rbegin(), shape.rend()});
    return stridedView(std::move(source), shape, {reversed.rbegin(), reversed.rend()});
}

TensorPtr heldInMemory(TensorPtr source) {
    struct Held {
        std::string bytes;

        size_t heapBytes() const { return bytes.capacity(); }
    };
    const Tensor& same = *source;
    return makeTensor(same.dtype(), same.shape(), same.key(), [source = std::move(source)](Job& job) {
        const auto held = job.cache().get(makeKey("held", source->key()), [&] { return Held{readAll(job, *source)}; });
        return Reader{[held, size = bytesOf(source->dtype())](Range range, std::byte* out) {
            std::memcpy(out, held->bytes.data() + range.first * size, static_cast<size_t>(range.count * size));
        }};
    });
}

TensorPtr reshaped(TensorPtr source, Shape shape) {
    if (shape == source->shape()) {
        return source;
    }
    const DType dtype = source->dtype();
    const Key key = makeKey("reshaped", source->key(), shape);
    return makeTensor(dtype, std::move(shape), key,
                      [source = std::move(source)](Job& job) { return source->prepare(job); });
}

} // namespace ws
