#pragma once

// torch.save writes a zip file: a pickle that describes the objects, and one entry for each storage. Before
// PyTorch 1.6 it wrote five pickles in a row, and then the storages.

#include "formats/pytorch/rebuild.h"
#include "formats/zip/archive.h"

namespace ws {

/// An entry that PyTorch ignores, in which an export keeps what safetensors would hold as metadata.
inline constexpr const char* metadataRecordName = "weightscope.json";

/// Reads TorchScript archives too.
void readPyTorchZip(Job& job, const ZipArchive& archive, Checkpoint& checkpoint);

/// A zip file of torch.save, for a reader that knows where in its objects the tensors are.
class SavedObjects {
public:
    /// Adds the file to the container.
    SavedObjects(Job& job, const fs::path& path, Container& container);

    const Pickle& pickle() const { return pickle_; }
    /// Fails unless `value` is one.
    TensorPtr tensor(const PickleValue& value, const std::string& name);

private:
    std::unique_ptr<ZipArchive> archive_;
    Pickle pickle_;
    TensorRebuilder rebuilder_;
};

/// What the archive holds besides tensors.
std::vector<Property> savedValuesIn(const ZipArchive& archive);

/// Lists what is whole in a zip file that lost its end, and with it the directory.
void salvagePyTorchZip(Job& job, const InputFilePtr& file, Checkpoint& checkpoint);

/// The pickle of the saved objects, from a whole file of either format.
std::string objectsPickleOf(const InputFilePtr& file);

bool isLegacyPyTorch(std::string_view firstBytes);
void readLegacyPyTorch(Job& job, const InputFilePtr& file, Checkpoint& checkpoint);

} // namespace ws
