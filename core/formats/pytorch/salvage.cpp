// Without its directory, a zip file can still be walked from the front. PyTorch records an entry's size only after its
// data, but the pickle comes first and gives the size of every storage.

#include "formats/pytorch/finder.h"
#include "formats/pytorch/globals.h"
#include "formats/pytorch/reader.h"
#include "formats/pytorch/saved_values.h"
#include "formats/zip/records.h"
#include "tensor/layout.h"

namespace ws {
namespace {

// What is neither the pickle nor a storage is a short record, such as the version.
constexpr int64_t shortEntryBytes = 256;

struct LocalEntry {
    std::string name; ///< Within the archive's one folder
    int64_t dataStart;
    int64_t directoryBytes; ///< Of its record in the lost directory
};

std::string readUpTo(const InputFile& file, int64_t offset, int64_t bytes) {
    return offset >= file.size() ? "" : file.readString(offset, std::min(bytes, file.size() - offset));
}

/// The first uncompressed entry whose header starts soon after `position`.
std::optional<LocalEntry> entryAfter(const InputFile& file, int64_t position) {
    const std::string near = readUpTo(file, position, shortEntryBytes + LocalHeader::bytes);
    const size_t at = near.find(LocalHeader::mark);
    if (at == std::string::npos || near.size() - at < LocalHeader::bytes) {
        return std::nullopt;
    }
    const LocalHeader header(std::string_view(near).substr(at));
    const int64_t start = position + static_cast<int64_t>(at);
    const std::string name = readUpTo(file, start + LocalHeader::bytes, header.nameBytes);
    const LocalEntry entry{name.substr(name.find('/') + 1), start + header.dataOffset,
                           zip::directoryRecordBytes + header.nameBytes};
    return header.isStored ? std::optional(entry) : std::nullopt;
}

} // namespace

void salvagePyTorchZip(Job& job, const InputFilePtr& file, Checkpoint& checkpoint) {
    const fs::path& path = file->path();
    std::optional<LocalEntry> entry = entryAfter(*file, 0);
    if (!entry || entry->name != "data.pkl") {
        failAt(path, "the file is truncated: its zip directory is missing, and with it how many bytes it had; "
                     "download or copy it again.");
    }
    std::string bytes = pickleAt(*file, entry->dataStart);
    int64_t position = entry->dataStart + std::ssize(bytes);
    int64_t directoryBytes = zip::endBytes + entry->directoryBytes;
    const Pickle pickle(std::move(bytes), path);
    auto unmet = storageReferences(pickle);
    std::map<std::string_view, TensorPtr> storages;
    bool bigEndian = false;
    for (entry = entryAfter(*file, position); entry; entry = entryAfter(*file, position)) {
        job.throwIfCancelled();
        position = entry->dataStart;
        directoryBytes += entry->directoryBytes;
        if (entry->name == "byteorder") {
            bigEndian = readUpTo(*file, position, 3) == "big";
        }
        const auto reference = entry->name.starts_with("data/") ? unmet.find(entry->name.substr(5)) : unmet.end();
        if (reference != unmet.end()) {
            const int64_t size = checkedMul(reference->second.length, reference->second.unitBytes(path));
            position = checkedAdd(position, size);
            if (position <= file->size()) {
                storages.emplace(reference->first, fileTensor(file, entry->dataStart, DType::U8, {size}));
            }
            unmet.erase(reference);
        }
    }
    // Where the walk ends in zeros, nothing tells how much of the last storage arrived.
    if (const std::string next = readUpTo(*file, position, shortEntryBytes);
        std::ssize(next) == shortEntryBytes && next.find_first_not_of('\0') == std::string::npos) {
        failAt(path, "it is truncated, and filled up with zeros as an unfinished download is; download it again.");
    }
    for (const auto& [key, reference] : unmet) {
        position = checkedAdd(position,
                              checkedAdd(checkedMul(reference.length, reference.unitBytes(path)), LocalHeader::bytes));
    }
    findTensors(job, path, {pickle, {findingIn(std::move(storages)), bigEndian, true}}, checkpoint);
    findSavedValues(pickle, checkpoint.container.savedValues);
    warnOfUnusualGlobals({&pickle}, path, checkpoint.container);
    checkpoint.container.damage.push_back(
        file->truncation(std::max(checkedAdd(position, directoryBytes), file->size() + 1)));
}

} // namespace ws
