#include "formats/format.h"

#include "base/limits.h"
#include "base/read_failure.h"
#include "base/text.h"
#include "formats/executorch/reader.h"
#include "formats/gguf/reader.h"
#include "formats/npy.h"
#include "formats/onnx/reader.h"
#include "formats/pytorch/pt2.h"
#include "formats/pytorch/reader.h"
#include "formats/safetensors.h"
#include "formats/unsupported.h"

#include <array>

namespace ws {
namespace {

void readZip(Job& job, const InputFilePtr& file, Checkpoint& checkpoint) {
    const FileRegion whole{file, 0, file->size()};
    const std::unique_ptr<ZipArchive> archive = ZipArchive::open(whole);
    if (!archive) {
        salvagePyTorchZip(job, file, checkpoint);
        return;
    }
    if (const std::string_view kind = unsupportedZipKind(*archive); !kind.empty()) {
        failAt(file->path(), "{}.", kind);
    }
    if (isNpz(*archive)) {
        checkpoint.container.format = &numPyFormat;
        readNpz(*archive, checkpoint);
    } else if (isPt2(*archive)) {
        checkpoint.container.format = &pt2Format;
        readPt2(job, *archive, checkpoint);
    } else {
        readPyTorchZip(job, *archive, checkpoint);
    }
    archive->listChecksums(checkpoint.container);
}

bool isZip(std::string_view firstBytes) {
    return firstBytes.starts_with(LocalHeader::mark);
}

struct FileReader {
    const SourceFormat* format;
    bool (*recognises)(std::string_view firstBytes);
    /// Adds the file's tensors and findings to `checkpoint`, reading no weights. It may name a narrower format.
    void (*read)(Job& job, const InputFilePtr& file, Checkpoint& checkpoint);
};

// safetensors and ONNX have no magic number, so they come last.
constexpr std::array fileReaders{
    FileReader{&ggufFormat, isGguf, readGguf},
    FileReader{&pyTorchFormat, isZip, readZip},
    FileReader{&pyTorchFormat, isLegacyPyTorch, readLegacyPyTorch},
    FileReader{&numPyFormat, isNpy, readNpy},
    FileReader{&execuTorchFormat, isExecuTorch, readExecuTorch},
    FileReader{&safetensorsFormat, isSafetensors, readSafetensors},
    FileReader{&onnxFormat, isOnnx, readOnnx},
};

const FileReader* fileReaderFor(std::string_view start) {
    const auto* found =
        std::ranges::find_if(fileReaders, [&](const FileReader& reader) { return reader.recognises(start); });
    return found == fileReaders.end() ? nullptr : found;
}

} // namespace

std::string startOf(const InputFile& file) {
    constexpr int64_t sniffedBytes = 512;
    return file.readString(0, std::min(file.size(), sniffedBytes));
}

void readWeightFile(Job& job, const fs::path& path, Checkpoint& checkpoint) {
    job.throwIfCancelled();
    const auto file = std::make_shared<const InputFile>(path);
    const std::string start = startOf(*file);
    const FileReader* reader = fileReaderFor(start);
    if (reader == nullptr) {
        failAt(path, "{}.", unsupportedFileKind(start));
    }
    checkpoint.container.format = reader->format;
    checkpoint.container.weightFiles.push_back(file);
    try {
        reader->read(job, file, checkpoint);
    } catch (const SizeOverflow&) {
        failDamaged(path, "a size in it does not fit in 64 bits");
    }
    if (std::ssize(checkpoint.tensors) > limits::tensors) {
        checkpoint.tensors.clear();
        failAt(path, "the model passes the limit of {} tensors; open a part of it.", formatCount(limits::tensors));
    }
}

bool readFileOfSet(Job& job, const fs::path& path, Checkpoint& checkpoint) {
    const size_t tensors = checkpoint.tensors.size();
    const size_t damage = checkpoint.container.damage.size();
    try {
        readWeightFile(job, path, checkpoint);
    } catch (const NetworkFailure&) {
        throw;
    } catch (const Error& error) {
        checkpoint.tensors.resize(std::min(tensors, checkpoint.tensors.size()));
        checkpoint.container.damage.emplace_back(error.what());
    }
    return checkpoint.container.damage.size() == damage;
}

bool hasKnownFormat(const fs::path& path) {
    try {
        return fileReaderFor(startOf(InputFile(path))) != nullptr;
    } catch (const ReadFailure&) {
        throw; // Else another file of the folder might be taken for the model.
    } catch (const Error&) {
        return false;
    }
}

} // namespace ws
