#pragma once

// Which type each tensor gets, as llama-quantize b9222 chooses.

#include "model/model.h"

namespace ws {

/// What llama.cpp calls a file type: one type for most matrices, and more bits for the sensitive ones.
struct LlamaMix {
    std::string_view name;
    std::string_view base; ///< The type of most matrices
    int64_t fileType;      ///< For general.file_type
};

/// Null for a name that is no mix. "q4_k" stands for "q4_k_m", and so on.
const LlamaMix* findLlamaMix(std::string_view name);

/// Whether llama.cpp can compute with it in any type. Norms, routers, small kernels and the like must stay as they are.
bool isLlamaMatrix(const Weight& weight);

/// For each weight of a model in GGUF's layout, whatever the length of its rows. Empty for one that stays as it is.
/// Some mixes differ where llama-quantize has an importance matrix, which `isCalibrated` stands for.
std::vector<std::string_view> typesInMix(const Model& model, const LlamaMix& mix, bool isCalibrated);

/// `type` if rows of this length are whole blocks of it, and otherwise the type that stands in for it.
std::string_view typeThatFits(std::string_view type, int64_t rowLength);

} // namespace ws
