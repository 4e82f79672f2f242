#include "base/text.h"
#include "formats/pytorch/finder.h"
#include "formats/pytorch/globals.h"
#include "formats/pytorch/reader.h"
#include "formats/pytorch/saved_values.h"
#include "formats/refusals.h"
#include "tensor/layout.h"

namespace ws {

bool isLegacyPyTorch(std::string_view firstBytes) {
    // The first pickle is one long integer, after the protocol and, from protocol 4 on, a frame.
    constexpr std::string_view magicNumber = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
    constexpr size_t longestPrefix = 11;
    return firstBytes.starts_with('\x80') && firstBytes.find(magicNumber) <= longestPrefix;
}

void readLegacyPyTorch(Job& job, const InputFilePtr& file, Checkpoint& checkpoint) {
    const fs::path& path = file->path();
    int64_t position = 0;
    const auto next = [&] {
        std::string bytes = pickleAt(*file, position);
        position += std::ssize(bytes);
        return bytes;
    };
    const Pickle magic(next(), path);
    const Pickle version(next(), path);
    const Pickle system(next(), path);
    const Pickle objects(next(), path);
    const Pickle keys(next(), path);

    // Each storage follows its own length, and is little-endian whatever machine wrote it.
    const auto references = storageReferences(objects);
    std::map<std::string_view, TensorPtr> storages;
    for (const PickleValue* key : keys.root().items) {
        const auto reference = references.find(key->text);
        if (reference == references.end()) {
            failNotUnderstood(path, "it lists a storage that no tensor uses");
        }
        int64_t length = reference->second.length;
        const int64_t start = checkedAdd(position, sizeof length);
        const int64_t bytes = checkedMul(length, reference->second.unitBytes(path));
        position = checkedAdd(start, bytes);
        if (position <= file->size()) {
            file->read(start - int64_t{sizeof length}, sizeof length, &length);
            storages.emplace(key->text, fileTensor(file, start, DType::U8, {bytes}));
        }
        if (length != reference->second.length) {
            failDamaged(path, "a storage has {} elements where its pickle says {}", length, reference->second.length);
        }
    }
    const bool isTruncated = position > file->size();
    findTensors(job, path, {objects, {findingIn(std::move(storages)), false, isTruncated}}, checkpoint);
    findSavedValues(objects, checkpoint.container.savedValues);
    warnOfUnusualGlobals({&magic, &version, &system, &objects, &keys}, path, checkpoint.container);
    if (isTruncated) {
        checkpoint.container.damage.push_back(file->truncation(position));
    } else if (position < file->size()) {
        checkpoint.container.warnings.push_back(trailingBytesWarning(*file, position));
    }
}

} // namespace ws
