#pragma once

// A GGUF file is a table of keys and values, a table of tensors, and their bytes, each at a multiple of the alignment.

#include "formats/checkpoint.h"

namespace ws {

bool isGguf(std::string_view firstBytes);
void readGguf(Job& job, const InputFilePtr& file, Checkpoint& checkpoint);

/// If `checkpoint` holds one part of a split set, makes it the whole set.
void completeGgufSet(Job& job, Checkpoint& checkpoint);

/// The tensors' names as the files list them, read again. Empty if the files are of another format.
std::vector<std::string> ggufTensorOrder(const Container& container);

bool isBigEndianGguf(const Container& container);

/// 3 for "blk.3.attn_q.weight", and -1 outside the layers.
int64_t ggufLayerOf(std::string_view name);

/// llama.cpp's order of tensors: by layer, and then by name.
inline std::pair<int64_t, std::string_view> ggufRankOf(std::string_view name) {
    return {ggufLayerOf(name), name};
}

/// Null if there is no such key. Of a long array, only the first few items.
const Json* ggufValue(const Container& container, std::string_view key);
/// Reads all of a long array. JSON's null if there is no such key.
Json wholeGgufValue(const Container& container, std::string_view key);
/// Of the tensors' data, in a file with these keys. Empty if general.alignment is not valid.
std::optional<int64_t> ggufAlignment(const std::vector<Property>& properties);

} // namespace ws
