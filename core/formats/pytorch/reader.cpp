#include "formats/pytorch/reader.h"

#include "base/text.h"
#include "formats/pytorch/finder.h"
#include "formats/pytorch/globals.h"
#include "formats/pytorch/saved_values.h"

namespace ws {
namespace {

/// All entries sit in one folder, of any name.
std::string rootFolder(const ZipArchive& archive) {
    std::vector<std::string> roots;
    for (const auto& entry : archive.entries()) {
        const std::string& name = entry.first;
        if (name == "data.pkl" || (name.ends_with("/data.pkl") && std::ranges::count(name, '/') == 1)) {
            roots.push_back(name.substr(0, name.find('/') + 1));
        }
    }
    if (roots.size() != 1) {
        failAt(archive.path(),
               "it is a zip file, but not one that torch.save or NumPy wrote; unpack it, or open another file.");
    }
    return roots.front();
}

std::string pickleIn(const ZipArchive& archive, const ZipArchive::Entry& entry) {
    if (entry.bytes > limits::pickleBytes) {
        failAsLongPickle(archive.path());
    }
    return archive.read(entry, entry.bytes);
}

Storages storagesIn(const ZipArchive& archive, const std::string& root, std::string_view folder) {
    constexpr int64_t longestOrder = 16;
    const ZipArchive::Entry* order = archive.find(root + "byteorder");
    // Views of one storage share its tensor, so that a compressed one is unpacked once.
    auto find = [&archive, prefix = root + std::string(folder),
                 opened = std::unordered_map<std::string_view, TensorPtr>()](std::string_view key) mutable {
        TensorPtr& bytes = opened[key];
        if (const ZipArchive::Entry* entry = bytes ? nullptr : archive.find(prefix + std::string(key))) {
            bytes = archive.bytesOf(*entry);
        }
        return bytes;
    };
    const std::string orderName = order != nullptr ? archive.read(*order, longestOrder) : "little";
    if (orderName != "big" && orderName != "little") {
        failDamaged(archive.path(), "its byte order is neither big nor little");
    }
    return {std::move(find), orderName == "big"};
}

void readMetadata(const ZipArchive& archive, const std::string& root, Container& container) {
    if (const ZipArchive::Entry* entry = archive.find(root + metadataRecordName)) {
        const SortedJson record =
            parseJsonObject<SortedJson>(archive.read(*entry, limits::jsonBytes), archive.path(), "its metadata");
        for (const auto& [key, value] : record.items()) {
            container.metadata[key] = value.is_string() ? value.get<std::string>() : value.dump();
        }
    }
}

std::unique_ptr<ZipArchive> requiredArchive(const InputFilePtr& file) {
    std::unique_ptr<ZipArchive> archive = ZipArchive::open({file, 0, file->size()});
    if (!archive) {
        failDamaged(file->path(), "its zip directory is missing");
    }
    return archive;
}

std::string objectsPickleIn(const ZipArchive& archive) {
    return pickleIn(archive, *archive.find(rootFolder(archive) + "data.pkl"));
}

} // namespace

SavedObjects::SavedObjects(Job& job, const fs::path& path, Container& container)
    : archive_(requiredArchive(container.weightFiles.emplace_back(std::make_shared<const InputFile>(path)))),
      pickle_(objectsPickleIn(*archive_), path),
      rebuilder_(job, path, storagesIn(*archive_, rootFolder(*archive_), "data/")) {
    archive_->listChecksums(container);
}

TensorPtr SavedObjects::tensor(const PickleValue& value, const std::string& name) {
    return rebuilder_.rebuild(value, name).value_or(TensorRebuilder::Rebuilt()).tensor.values;
}

void readPyTorchZip(Job& job, const ZipArchive& archive, Checkpoint& checkpoint) {
    const fs::path& path = archive.path();
    const std::string root = rootFolder(archive);
    const Pickle pickle(pickleIn(archive, *archive.find(root + "data.pkl")), path);
    const ZipArchive::Entry* constantsEntry = archive.find(root + "constants.pkl");
    if (constantsEntry == nullptr) {
        findTensors(job, path, {pickle, storagesIn(archive, root, "data/")}, checkpoint);
        findSavedValues(pickle, checkpoint.container.savedValues);
        readMetadata(archive, root, checkpoint.container);
        warnOfUnusualGlobals({&pickle}, path, checkpoint.container);
        return;
    }
    ScriptClasses script(archive, root);
    findTensors(job, path, {pickle, storagesIn(archive, root, "data/"), &script}, checkpoint);
    const bool hasOwnTensors = !checkpoint.tensors.empty();
    const Pickle constants(pickleIn(archive, *constantsEntry), path);
    findTensors(job, path, {constants, storagesIn(archive, root, "constants/"), &script, "constants"}, checkpoint);
    warnOfUnusualGlobals({&pickle, &constants}, path, checkpoint.container);
    checkpoint.container.format = &torchScriptFormat;
    if (!hasOwnTensors && !checkpoint.tensors.empty()) {
        checkpoint.container.doubt("This TorchScript is frozen: its weights are constants, which are not parameters.");
    }
}

std::string objectsPickleOf(const InputFilePtr& file) {
    if (file->readString(0, std::ssize(LocalHeader::mark)) == LocalHeader::mark) {
        return objectsPickleIn(*requiredArchive(file));
    }
    // They follow the magic number, the version and a description of the system.
    int64_t position = 0;
    for (int skipped = 0; skipped < 3; ++skipped) {
        position += std::ssize(pickleAt(*file, position));
    }
    return pickleAt(*file, position);
}

std::vector<Property> savedValuesIn(const ZipArchive& archive) {
    const Pickle pickle(objectsPickleIn(archive), archive.path());
    std::vector<Property> values;
    findSavedValues(pickle, values);
    return values;
}

} // namespace ws
