#pragma once

#include "formats/checkpoint.h"

namespace ws {

/// Takes the absolute paths that libraries record, which name their author's machine, out of the configs and the card.
/// A model in the Hugging Face cache gets its "org/name", and any other "./name", which no loader takes for a model of
/// the Hub.
void removeLocalPaths(Container& container);

/// The same for the values of the file's own metadata.
void removeLocalPathsFromMetadata(Container& container);

} // namespace ws
