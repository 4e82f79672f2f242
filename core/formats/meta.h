#pragma once

// Meta's Llama, torchchat and Mistral keep a params.json beside one file for each tensor-parallel rank.

#include "formats/checkpoint.h"

namespace ws {

inline constexpr const char* metaParamsFileName = "params.json";

/// "consolidated.00.pth", or "consolidated.0.pth"
bool isRankFileName(std::string_view name);

/// Joins the ranks beside `anyRank` into whole tensors, without reading them.
void readRanks(Job& job, const fs::path& anyRank, Checkpoint& checkpoint);

/// Whether the tensors are named as Meta names them.
bool hasMetaNames(const Checkpoint& checkpoint);

/// The model's part of a params.json.
Json parseMetaParams(std::string_view text, const fs::path& path);
/// The same, of the one among the side files. An empty object without one.
Json metaParams(const Container& container);

} // namespace ws
