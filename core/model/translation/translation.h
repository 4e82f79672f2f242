#pragma once

// Meta's format and GGUF name and order a model's weights otherwise than transformers does, and keep its
// hyperparameters under other keys. Whatever is not known to carry over is refused.

#include "model/model.h"

namespace ws {

struct Translation {
    std::string refusal; ///< Why it cannot be done, following "since". Empty if it can.
    Json config{};
    std::vector<std::string> notes{};  ///< Settings that the source does not record, and were chosen
    std::vector<std::string> losses{}; ///< What the source holds and the result does not
};

/// On opening: works out the config of a model in either format, and sets its type.
void prepareTranslation(Job& job, Model& model);

/// Gives the weights transformers' names and layout, and the model its config. Fails with the refusal.
void translate(Model& model);

} // namespace ws
