#include "tensor/sparse.h"

#include "base/scratch.h"

#include <array>
#include <cstring>
#include <optional>

namespace ws {
namespace {

/// Where the values of one entry go: `rows` runs of `run` elements, `rowStride` apart.
struct Geometry {
    int64_t entries = 0;
    int64_t run = 1;
    int64_t rows = 1;
    int64_t rowStride = 0;
    // For the compressed layouts:
    int64_t entriesPerBatch = 0;
    int64_t blockRows = 0;
    int64_t blockColumns = 0;

    int64_t extent() const { return (rows - 1) * rowStride + run; }
};

Shape dimensionsFrom(const Shape& shape, size_t first) {
    return {shape.begin() + static_cast<ptrdiff_t>(first), shape.end()};
}

std::optional<Geometry> coordinateGeometry(const SparseParts& parts) {
    const Shape& indices = parts.indices->shape();
    if (indices.size() != 2 || indices[0] > std::ssize(parts.shape)) {
        return std::nullopt;
    }
    Shape expected = dimensionsFrom(parts.shape, static_cast<size_t>(indices[0]));
    const int64_t run = elementCount(expected);
    expected.insert(expected.begin(), indices[1]);
    return parts.values->shape() == expected ? std::optional(Geometry{indices[1], run}) : std::nullopt;
}

std::optional<Geometry> compressedGeometry(const SparseParts& parts) {
    const Shape& values = parts.values->shape();
    const size_t batchRank = parts.indices->shape().size() - 1;
    if (parts.indices->shape().empty() || parts.shape.size() < batchRank + 2 ||
        values.size() != parts.shape.size() + (parts.blocks ? 2 : 0) - 1) {
        return std::nullopt;
    }
    const Shape block = parts.blocks ? Shape{values[batchRank + 1], values[batchRank + 2]} : Shape{1, 1};
    const Shape matrix = dimensionsFrom(parts.shape, batchRank);
    if (elementCount(block) == 0 || matrix[0] % block[0] != 0 || matrix[1] % block[1] != 0) {
        return std::nullopt;
    }
    const Shape dense = dimensionsFrom(matrix, 2);
    const Geometry geometry{parts.indices->elements(),
                            checkedMul(block[1], elementCount(dense)),
                            block[0],
                            matrix[1] * elementCount(dense),
                            values[batchRank],
                            matrix[0] / block[0],
                            matrix[1] / block[1]};
    const auto batchesOf = [&](int64_t length) {
        Shape shape(parts.shape.begin(), parts.shape.begin() + static_cast<ptrdiff_t>(batchRank));
        shape.push_back(length);
        return shape;
    };
    const bool fits = parts.indices->shape() == batchesOf(geometry.entriesPerBatch) &&
                      parts.starts->shape() ==
                          batchesOf(checkedAdd(parts.byColumn ? geometry.blockColumns : geometry.blockRows, 1)) &&
                      dimensionsFrom(values, values.size() - dense.size()) == dense &&
                      parts.values->elements() == checkedMul(geometry.entries, checkedMul(geometry.rows, geometry.run));
    return fits ? std::optional(geometry) : std::nullopt;
}

void addElement(const ElementType& type, std::byte* sum, const std::byte* addend) {
    if (type.kind == NumberKind::Complex) {
        const ElementType& part = elementType(type.id == DType::C64 ? DType::F32 : DType::F64);
        addElement(part, sum, addend);
        addElement(part, sum + part.bytes, addend + part.bytes);
    } else if (type.kind == NumberKind::Integer) {
        std::array<uint64_t, 2> terms{};
        std::memcpy(terms.data(), sum, static_cast<size_t>(type.bytes));
        std::memcpy(&terms[1], addend, static_cast<size_t>(type.bytes));
        terms[0] += terms[1];
        std::memcpy(sum, terms.data(), static_cast<size_t>(type.bytes));
    } else {
        std::array<double, 2> terms{};
        type.toDoubles(sum, 1, terms.data());
        type.toDoubles(addend, 1, &terms[1]);
        type.fromDouble(terms[0] + terms[1], sum);
    }
}

/// Keeps only the stretch of positions that each group of entries reaches, and reads again the groups that meet
/// a range. Entries in row order make that one or two groups; no order is needed for the right answer.
class Densifier {
public:
    Densifier(Job& job, const SparseParts& parts, const Geometry& geometry, std::string badIndex)
        : parts_(parts), geometry_(geometry), badIndex_(std::move(badIndex)), values_(parts.values->prepare(job)),
          indices_(parts.indices->prepare(job)),
          groupEntries_(std::max<int64_t>(1, groupElements / std::max<int64_t>(1, geometry.rows * geometry.run))) {
        if (parts.starts) {
            starts_ = readAllIntegers(job, *parts.starts);
            requireOrderedStarts();
        }
        for (int64_t first = 0; first < geometry.entries; first += groupEntries_) {
            job.throwIfCancelled();
            const auto [lowest, highest] = std::ranges::minmax(positionsOf(groupAt(first)));
            reaches_.push_back({lowest, highest - lowest + geometry.extent()});
        }
    }

    void read(Range range, std::byte* out) const {
        const int64_t size = bytesOf(parts_.values->dtype());
        std::fill_n(out, range.count * size, std::byte{0});
        std::vector<bool> filled(static_cast<size_t>(range.count));
        for (size_t group = 0; group < reaches_.size(); ++group) {
            if (reaches_[group].first < range.end() && range.first < reaches_[group].end()) {
                scatter(groupAt(static_cast<int64_t>(group) * groupEntries_), range, filled, out);
            }
        }
    }

private:
    static constexpr int64_t groupElements = 1 << 14;

    Range groupAt(int64_t first) const { return {first, std::min(groupEntries_, geometry_.entries - first)}; }

    void scatter(Range entries, Range range, std::vector<bool>& filled, std::byte* out) const {
        const ElementType& type = elementType(parts_.values->dtype());
        const int64_t perEntry = geometry_.rows * geometry_.run;
        const Scratch values(entries.count * perEntry * type.bytes);
        values_.values({entries.first * perEntry, entries.count * perEntry}, values.data());
        const std::byte* run = values.data();
        for (const int64_t position : positionsOf(entries)) {
            for (int64_t row = 0; row < geometry_.rows; ++row, run += geometry_.run * type.bytes) {
                const int64_t start = position + row * geometry_.rowStride - range.first;
                for (int64_t at = std::max<int64_t>(start, 0); at < std::min(start + geometry_.run, range.count);
                     ++at) {
                    const std::byte* value = run + (at - start) * type.bytes;
                    if (filled[static_cast<size_t>(at)]) {
                        addElement(type, out + at * type.bytes, value);
                    } else {
                        std::copy_n(value, type.bytes, out + at * type.bytes);
                        filled[static_cast<size_t>(at)] = true;
                    }
                }
            }
        }
    }

    std::vector<int64_t> indicesIn(Range range, int64_t length) const {
        std::vector<int64_t> indices = readIntegers(indices_, parts_.indices->dtype(), range);
        if (std::ranges::any_of(indices, [&](int64_t index) { return index < 0 || index >= length; })) {
            throw Error(badIndex_);
        }
        return indices;
    }

    std::vector<int64_t> positionsOf(Range entries) const {
        return parts_.starts ? compressedPositions(entries) : coordinatePositions(entries);
    }

    std::vector<int64_t> coordinatePositions(Range entries) const {
        std::vector<int64_t> positions(static_cast<size_t>(entries.count));
        const Shape strides = rowMajorStrides(parts_.shape);
        for (size_t dim = 0; static_cast<int64_t>(dim) < parts_.indices->shape()[0]; ++dim) {
            const auto indices = indicesIn(
                {static_cast<int64_t>(dim) * geometry_.entries + entries.first, entries.count}, parts_.shape[dim]);
            for (size_t entry = 0; entry < positions.size(); ++entry) {
                positions[entry] += indices[entry] * strides[dim];
            }
        }
        return positions;
    }

    std::vector<int64_t> compressedPositions(Range entries) const {
        std::vector<int64_t> positions =
            indicesIn(entries, parts_.byColumn ? geometry_.blockRows : geometry_.blockColumns);
        int64_t entry = entries.first;
        for (int64_t& position : positions) {
            const int64_t batch = entry / geometry_.entriesPerBatch;
            const std::span starts = startsOf(batch);
            const int64_t line =
                std::ranges::upper_bound(starts, entry++ % geometry_.entriesPerBatch) - starts.begin() - 1;
            const auto [row, column] = parts_.byColumn ? std::pair(position, line) : std::pair(line, position);
            position =
                (batch * geometry_.blockRows + row) * geometry_.rows * geometry_.rowStride + column * geometry_.run;
        }
        return positions;
    }

    std::span<const int64_t> startsOf(int64_t batch) const {
        const int64_t length = parts_.starts->shape().back();
        return {starts_.data() + batch * length, static_cast<size_t>(length)};
    }

    void requireOrderedStarts() const {
        for (int64_t batch = 0; batch < std::ssize(starts_) / parts_.starts->shape().back(); ++batch) {
            const std::span starts = startsOf(batch);
            if (starts.front() != 0 || starts.back() != geometry_.entriesPerBatch || !std::ranges::is_sorted(starts)) {
                throw Error(badIndex_);
            }
        }
    }

    SparseParts parts_;
    Geometry geometry_;
    std::string badIndex_;
    Reader values_;
    Reader indices_;
    int64_t groupEntries_;
    std::vector<int64_t> starts_;
    std::vector<Range> reaches_;
};

} // namespace

TensorPtr denseTensor(const SparseParts& parts, std::string badIndex) {
    const int64_t elements = elementCount(parts.shape);
    const std::optional<Geometry> found = parts.starts ? compressedGeometry(parts) : coordinateGeometry(parts);
    if (!found || (elements == 0 && parts.values->elements() > 0)) {
        return nullptr;
    }
    const Key key = makeKey("dense", parts.shape, parts.values->key(), parts.indices->key(),
                            parts.starts ? parts.starts->key() : Key(), parts.byColumn);
    return makeTensor(parts.values->dtype(), parts.shape, key,
                      [parts, geometry = *found, badIndex = std::move(badIndex)](Job& job) {
                          const auto densifier = std::make_shared<const Densifier>(job, parts, geometry, badIndex);
                          return Reader{[densifier](Range range, std::byte* out) { densifier->read(range, out); }};
                      });
}

} // namespace ws
