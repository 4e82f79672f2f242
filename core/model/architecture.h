#pragma once

#include <string_view>

namespace ws {

/// One row of the architecture table: what transformers does with a model that its files do not show.
struct Architecture {
    std::string_view modelType;
    /// What an absent `tie_word_embeddings` means.
    bool tiesHeadByDefault = false;
    /// Its layers are Conv1D, which holds inputs by outputs: the transpose of nn.Linear.
    bool conv1dLayers = false;
    /// The head's module, which a file leaves out when it is tied.
    std::string_view headModule = "lm_head";
    /// A linear module that transformers never quantizes.
    std::string_view unquantizedModule{};
    /// Its modules have other names in transformers than in its files.
    bool renamedOnLoading = false;
    /// A tensor that its published files hold and no class of it has.
    std::string_view strayTensor{};
};

/// Null for a `model_type` that is not in the table.
const Architecture* findArchitecture(std::string_view modelType);

} // namespace ws
