#pragma once

// llama.cpp's importance matrix: for each weight, the squares of its inputs, summed over some text. Its GGUF has the
// tensors NAME.in_sum2 and NAME.counts. The older .dat file is a list of names and means.

#include "formats/checkpoint.h"

namespace ws {

struct ImportanceMatrix {
    /// Both are float32, and are read only when needed.
    struct Entry {
        TensorPtr sums;   ///< A row for each expert, or one row
        TensorPtr counts; ///< Of the tokens in each row. Null in a .dat file, which does not say.
    };

    std::map<std::string, Entry> entries; ///< By the weight's name in a GGUF
    std::vector<std::string> datasets{};
    int64_t chunkCount = 0;
    int64_t chunkSize = 0;
    /// Identifies the data, for an export to record. Of a file, its SHA-256.
    std::string hash{};
};

/// Either form, whatever the file is called.
ImportanceMatrix readImportanceMatrix(Job& job, const fs::path& path);

/// As a GGUF, whole or not at all. It holds one entry in memory at a time.
void writeImportanceMatrix(Job& job, const ImportanceMatrix& matrix, const fs::path& path, bool replace);

} // namespace ws
