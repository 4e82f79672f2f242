#pragma once

// A safetensors file is the header's length in 8 bytes, a JSON header, and the tensors' bytes back to back.

#include "formats/checkpoint.h"

namespace ws {

bool isSafetensors(std::string_view firstBytes);
void readSafetensors(Job& job, const InputFilePtr& file, Checkpoint& checkpoint);

struct TensorEntry {
    std::string name;
    DType dtype;
    Shape shape;

    int64_t bytes() const { return checkedMul(elementCount(shape), bytesOf(dtype)); }
};

/// Where everything goes in a file to be written, so that threads can fill it in any order.
struct SafetensorsLayout {
    std::string header;           ///< The file's first bytes
    std::vector<int64_t> offsets; ///< In the file, for each entry as given
    int64_t fileBytes = 0;
};

SafetensorsLayout layOutSafetensors(const std::vector<TensorEntry>& entries,
                                    const std::map<std::string, std::string>& metadata);

} // namespace ws
