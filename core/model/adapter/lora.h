#pragma once

#include "model/model.h"

namespace ws {

/// `base` with a LoRA adapter merged into it, as PEFT's `merge_and_unload` leaves it. Reads no weights.
///
/// An adapted weight becomes lazy float32 in the layout that it had, one that the adapter saved is replaced, and those
/// that the base lacks come last. The config stays the base's. Fails for whatever is not known to come out right.
ModelPtr withAdapterMerged(Job& job, const Model& adapter, const Model& base);

} // namespace ws
