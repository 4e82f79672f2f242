#include "export/verify.h"

#include "base/read_failure.h"
#include "formats/format.h"
#include "model/packed/encoder.h"

#include <unordered_map>

namespace ws {
namespace {

constexpr int64_t endLength = 256;

using Found = std::unordered_map<std::string_view, const StoredTensor*>;

std::array<Range, 2> endsOf(int64_t elements) {
    const int64_t length = std::min(elements, endLength);
    return {Range{0, length}, Range{elements - length, length}};
}

std::string bytesIn(const Reader& reader, DType dtype, Range range) {
    std::string bytes(static_cast<size_t>(range.count * bytesOf(dtype)), '\0');
    if (range.count > 0) {
        reader.values(range, reinterpret_cast<std::byte*>(bytes.data()));
    }
    return bytes;
}

void requireEqualEnds(Job& job, const Tensor& planned, const Tensor& written, std::string_view name) {
    const Reader expected = planned.prepare(job);
    const Reader actual = written.prepare(job);
    for (const Range end : endsOf(planned.elements())) {
        if (bytesIn(expected, planned.dtype(), end) != bytesIn(actual, written.dtype(), end)) {
            fail("'{}' has other values", name);
        }
    }
}

/// Encodes both ends again, and compares what would be written with what is there.
void requireEqualEncoding(Job& job, const Encoder& encoder, const std::vector<const Tensor*>& written,
                          std::string_view name) {
    const Tensor& input = *encoder.input();
    const Reader reader = input.prepare(job);
    const Encoder::Encode encode = encoder.prepare(job);
    const auto compare = [&](size_t part, int64_t offset, const void* data, int64_t bytes) {
        const Tensor& stored = *written[part];
        const int64_t size = bytesOf(stored.dtype());
        const Range range{offset / size, ceilDiv(offset + bytes, size) - offset / size};
        if (range.end() > stored.elements() ||
            bytesIn(stored.prepare(job), stored.dtype(), range)
                    .compare(static_cast<size_t>(offset % size), static_cast<size_t>(bytes),
                             static_cast<const char*>(data), static_cast<size_t>(bytes)) != 0) {
            fail("'{}' has other values", name);
        }
    };
    for (const Range end : endsOf(input.elements())) {
        const Range units = encoder.unitsAround(end);
        const std::string values = bytesIn(reader, input.dtype(), units);
        encode(units, reinterpret_cast<const std::byte*>(values.data()), compare, [](const Encoder::Encoded&) {});
    }
}

void verifyWeight(Job& job, const Weight& weight, const Found& found) {
    std::vector<const Tensor*> written;
    for (const TensorEntry& entry : weight.writtenEntries()) {
        const auto stored = found.find(entry.name);
        if (stored == found.end()) {
            fail("'{}' is missing", entry.name);
        }
        const Encoding* blocks = stored->second->encoding.get();
        const Tensor& tensor = *(blocks != nullptr ? blocks->parts.front().values : stored->second->values);
        if (tensor.dtype() != entry.dtype || tensor.shape() != entry.shape ||
            (blocks != nullptr && blocks->type != weight.writtenTypeName())) {
            fail("'{}' has another type or shape", entry.name);
        }
        written.push_back(&tensor);
    }
    if (!weight.packing) {
        requireEqualEnds(job, *weight.values, *written.front(), weight.name);
        return;
    }
    if (weight.packing->encoder) {
        requireEqualEncoding(job, *weight.packing->encoder, written, weight.name);
    }
    auto stored = written.end() - std::ssize(weight.packing->parts);
    for (const StoredTensor& part : weight.packing->parts) {
        requireEqualEnds(job, *part.values, **stored++, weight.name);
    }
}

void verify(Job& job, const ExportPlan& plan, const std::vector<fs::path>& files) {
    Checkpoint checkpoint;
    for (size_t file = 0; file < files.size(); ++file) {
        const size_t before = checkpoint.tensors.size();
        readWeightFile(job, files[file], checkpoint);
        // A component's file is in a subfolder, whose name starts those of its weights.
        const std::string stage = fs::path(plan.files[file].name).parent_path().string();
        for (size_t index = before; !stage.empty() && index < checkpoint.tensors.size(); ++index) {
            checkpoint.tensors[index].name.insert(0, stage + ".");
        }
        if (const int64_t bytes = checkpoint.container.weightFiles.back()->size(); bytes != plan.files[file].bytes) {
            fail("a file has {} bytes in place of {}", bytes, plan.files[file].bytes);
        }
    }
    if (!checkpoint.container.damage.empty()) {
        fail("{}", checkpoint.container.damage.front());
    }
    Found found;
    for (const StoredTensor& tensor : checkpoint.tensors) {
        found.emplace(tensor.name, &tensor);
    }
    const std::vector<Weight>& weights = plan.edited.model.weights;
    job.beginStage("Checking", std::ssize(weights));
    for (size_t index = 0; index < weights.size(); ++index, job.advance(1)) {
        const Weight& weight = weights[index];
        const bool isWritten = plan.pyTorch ? !weight.isDropped : !plan.placements[index].offsets.empty();
        job.throwIfCancelled();
        if (isWritten && !weight.isNested()) {
            verifyWeight(job, weight, found);
        }
    }
}

} // namespace

void verifyExport(Job& job, const ExportPlan& plan, const std::vector<fs::path>& files, const fs::path& shownPath) {
    try {
        verify(job, plan, files);
    } catch (const FileChanged&) {
        throw;
    } catch (const ReadFailure& failure) {
        if (std::ranges::find(files, failure.path()) == files.end()) {
            throw; // It is the source that failed.
        }
        failAt(shownPath, "reading it back failed ({}), so it was not kept; check the disk.", failure.cause());
    } catch (const Error& error) {
        failAt(shownPath,
               "the export did not read back as it was planned ({}), so it was not kept; check the disk, "
               "and report this if it happens again.",
               error.what());
    }
}

} // namespace ws
