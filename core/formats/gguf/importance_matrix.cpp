#include "formats/gguf/importance_matrix.h"

#include "base/limits.h"
#include "base/staging.h"
#include "formats/blobs.h"
#include "formats/format.h"
#include "formats/gguf/reader.h"
#include "formats/gguf/writer.h"
#include "tensor/layout.h"
#include "tensor/numbers.h"

#include <cmath>

namespace ws {
namespace {

constexpr std::string_view sumsSuffix = ".in_sum2";
constexpr std::string_view countsSuffix = ".counts";
/// Of a name or a path in a .dat file.
constexpr int64_t longestDatText = 4096;

/// The same values, of which reading one that no sum of squares can be fails.
TensorPtr checkedSums(const TensorPtr& source, const fs::path& path, const std::string& name) {
    return makeTensor(DType::F32, source->shape(), source->key(), [=](Job& job) {
        return Reader{[path, name, read = source->prepare(job).values](Range range, std::byte* out) {
            read(range, out);
            for (int64_t index = 0; index < range.count; ++index) {
                float value = 0;
                std::memcpy(&value, out + index * int64_t{sizeof value}, sizeof value);
                if (!std::isfinite(value) || value < 0) {
                    failAt(path,
                           "the importance of '{}' holds {}, which no sum of squares can be; compute the matrix again.",
                           name, value);
                }
            }
        }};
    });
}

[[noreturn]] void failNoImportanceMatrix(const fs::path& path) {
    failAt(path, "it is not an importance matrix; give a file from `weightscope calibrate` or llama-imatrix.");
}

ImportanceMatrix readImportanceGguf(Job& job, const fs::path& path) {
    Checkpoint checkpoint;
    checkpoint.container.path = path;
    readWeightFile(job, path, checkpoint);
    const Container& container = checkpoint.container;
    if (!container.damage.empty()) {
        throw Error(container.damage.front());
    }
    ImportanceMatrix matrix;
    for (const StoredTensor& tensor : checkpoint.tensors) {
        const bool isSums = tensor.name.ends_with(sumsSuffix);
        if (!isSums && !tensor.name.ends_with(countsSuffix)) {
            continue;
        }
        if (tensor.encoding || tensor.values->dtype() != DType::F32 || tensor.values->elements() == 0) {
            failDamaged(path, "'{}' is empty or not float32", tensor.name);
        }
        const std::string name = tensor.name.substr(0, tensor.name.rfind('.'));
        (isSums ? matrix.entries[name].sums : matrix.entries[name].counts) = checkedSums(tensor.values, path, name);
    }
    for (const auto& [name, entry] : matrix.entries) {
        if (!entry.sums || !entry.counts || entry.sums->elements() % entry.counts->elements() != 0) {
            failDamaged(path, "the sums and counts of '{}' do not belong together", name);
        }
    }
    if (const Json datasets = wholeGgufValue(container, "imatrix.datasets"); datasets.is_array()) {
        for (const Json& dataset : datasets) {
            matrix.datasets.push_back(asText(&dataset));
        }
    }
    matrix.chunkCount = asSize(ggufValue(container, "imatrix.chunk_count")).value_or(0);
    matrix.chunkSize = asSize(ggufValue(container, "imatrix.chunk_size")).value_or(0);
    return matrix;
}

/// Numbers are little-endian int32, and a text is its length and its bytes.
class DatReader {
public:
    explicit DatReader(InputFilePtr file) : file_(std::move(file)) {}

    ImportanceMatrix read(Job& job) {
        // The form has no magic number, so its first two numbers must tell it from other files.
        const int64_t entries = file_->size() >= 8 ? number() : 0;
        if (entries < 1 || entries > limits::tensors || numberAt(offset_) < 1 || !isTextLength(numberAt(offset_))) {
            failNoImportanceMatrix(file_->path());
        }
        ImportanceMatrix matrix;
        for (int64_t index = 0; index < entries; ++index) {
            job.throwIfCancelled();
            readEntry(matrix);
        }
        // Later versions add these.
        if (offset_ < file_->size()) {
            matrix.chunkCount = std::max<int64_t>(number(), 0);
            matrix.datasets.push_back(asUtf8(text()));
        }
        return matrix;
    }

private:
    static bool isTextLength(int64_t length) { return length >= 0 && length <= longestDatText; }

    int64_t take(int64_t bytes) {
        file_->requireSize(offset_ + bytes);
        return std::exchange(offset_, offset_ + bytes);
    }

    int64_t numberAt(int64_t offset) const {
        int32_t value = 0;
        file_->read(offset, sizeof value, &value);
        return value;
    }

    int64_t number() { return numberAt(take(4)); }

    std::string text() {
        const int64_t length = number();
        if (!isTextLength(length)) {
            failDamaged(file_->path(), "a name is said to have {} bytes", length);
        }
        return file_->readString(take(length), length);
    }

    void readEntry(ImportanceMatrix& matrix) {
        const std::string name = asUtf8(text());
        number(); // How many batches were summed, which scales all values alike.
        const int64_t count = number();
        if (count < 1 || matrix.entries.contains(name)) {
            failDamaged(file_->path(), "'{}' has no values, or is listed twice", name);
        }
        const TensorPtr sums = fileTensor(file_, take(count * int64_t{sizeof(float)}), DType::F32, {1, count});
        matrix.entries[name].sums = checkedSums(sums, file_->path(), name);
    }

    InputFilePtr file_;
    int64_t offset_ = 0;
};

} // namespace

ImportanceMatrix readImportanceMatrix(Job& job, const fs::path& path) {
    const auto file = std::make_shared<const InputFile>(path);
    ImportanceMatrix matrix = isGguf(startOf(*file)) ? readImportanceGguf(job, path) : DatReader(file).read(job);
    if (matrix.entries.empty()) {
        failNoImportanceMatrix(path);
    }
    matrix.hash = *job.cache().get(makeKey("SHA-256 of a matrix", file->identity()), [&] {
        job.beginStage("Reading the importance matrix", file->size());
        return sha256Of(job, *file);
    });
    return matrix;
}

void writeImportanceMatrix(Job& job, const ImportanceMatrix& matrix, const fs::path& path, bool replace) {
    requireWritableFile(path, replace);
    Container container;
    GgufKeys keys(container.properties);
    keys.setText("general.type", "imatrix");
    // llama-quantize reads the first without looking whether there is one.
    keys.setArray("imatrix.datasets", matrix.datasets.empty() ? std::vector<std::string>{""} : matrix.datasets);
    keys.setSize("imatrix.chunk_count", matrix.chunkCount);
    keys.setSize("imatrix.chunk_size", matrix.chunkSize);
    std::vector<GgufTensor> listed;
    std::vector<TensorPtr> values;
    constexpr uint32_t float32Id = 0;
    for (const auto& [name, entry] : matrix.entries) {
        const TensorPtr counts = entry.counts ? entry.counts : tensorOfNumbers(DType::F32, std::vector<float>{1});
        const int64_t rows = counts->elements();
        listed.push_back(
            {name + std::string(sumsSuffix), {rows, entry.sums->elements() / rows}, float32Id, entry.sums->bytes()});
        listed.push_back({name + std::string(countsSuffix), {rows, 1}, float32Id, counts->bytes()});
        values.insert(values.end(), {entry.sums, counts});
    }
    const GgufLayout layout = layOutGguf(container, listed);
    Staging staging(path, Staging::Kind::File);
    const OutputFile file(staging.path(), path);
    file.write(layout.fileBytes - 1, std::string(1, '\0'));
    for (size_t index = 0; index < values.size(); ++index) {
        job.throwIfCancelled();
        file.write(layout.offsets[index], readAll(job, *values[index]));
    }
    file.write(0, layout.header);
    file.sync();
    staging.commit(replace);
}

} // namespace ws
