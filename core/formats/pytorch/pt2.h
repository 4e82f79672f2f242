#pragma once

// A .pt2 archive holds programs of torch.export or of AOTInductor, and their tensors.

#include "formats/zip/archive.h"

namespace ws {

bool isPt2(const ZipArchive& archive);
void readPt2(Job& job, const ZipArchive& archive, Checkpoint& checkpoint);

/// For the two readers. Fails unless the view lies within `bytes`.
TensorPtr viewOfStorage(const fs::path& path, const std::string& name, const TensorPtr& bytes, DType dtype,
                        const std::optional<Shape>& shape, const std::optional<Shape>& strides,
                        std::optional<int64_t> offset);
/// What an entry that is itself a file of torch.save holds.
std::vector<StoredTensor> tensorsSavedIn(Job& job, const ZipArchive& archive, const std::string& entry,
                                         Container& container);

/// In aoti.cpp. `folder` is that of one compiled model, and `root` the archive's.
std::vector<StoredTensor> readCompiledModel(Job& job, const ZipArchive& archive, const std::string& root,
                                            const std::string& folder, Container& container);

} // namespace ws
