#pragma once

#include "model/model.h"

namespace ws {

/// Takes off the keys that a training script put before every parameter's name, such as "app.model.", and drops what
/// stood beside the model. transformers would find none of the weights otherwise. Returns the prefix, if there was one.
std::string unwrap(Model& model);

} // namespace ws
