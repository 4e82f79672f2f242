#pragma once

// An .npy file is a magic number, a Python dictionary as text, and the elements. An .npz file is a zip of them.

#include "formats/checkpoint.h"
#include "formats/zip/archive.h"

namespace ws {

bool isNpy(std::string_view firstBytes);
void readNpy(Job& job, const InputFilePtr& file, Checkpoint& checkpoint);

bool isNpz(const ZipArchive& archive);
void readNpz(const ZipArchive& archive, Checkpoint& checkpoint);

/// How NumPy describes an array, in a file's header or in a pickle.
struct NumpyArray {
    std::string type; ///< Such as "<f4"
    Shape shape;
    bool columnMajor = false;

    /// Null for text, records, dates and objects.
    const ElementType* elementType() const;
    int64_t bytes() const;
    /// Its elements start at `offset` in `source`, a tensor of bytes.
    TensorPtr over(TensorPtr source, int64_t offset) const;
};

/// The bytes that precede a row-major array in a NumPy .npy file.
std::string npyHeader(DType dtype, const Shape& shape);

} // namespace ws
