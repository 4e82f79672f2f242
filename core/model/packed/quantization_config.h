#pragma once

#include "model/model.h"

namespace ws {

/// The modules that transformers must be told to leave alone, given which weights are packed. It turns every
/// other linear layer into a packed one, whatever the file holds for it.
std::vector<std::string> unpackedModules(const Model& model);

/// Fails if the config would have to name a layer that transformers renames: one that stays whole, or with
/// `namesPacked` also one that is packed.
void requireStableModuleNames(const Model& model, bool namesPacked);

/// A tied head is not in the file, so for an architecture that is not known it may have any of the usual names.
/// These are their endings, without any that a packed module has too.
std::vector<std::string> possibleHeads(const Model& model);

/// What a class with a head may put before its base model's names, such as "model.".
std::vector<std::string> baseModelPrefixes(const Model& model);
std::string withoutBasePrefix(const Model& model, const std::string& module);

/// Whether an entry of that list covers `module`, by transformers' rule: as a prefix, or as any suffix.
bool skipListCovers(const std::vector<std::string>& skipped, const std::string& module);

/// Makes the config's `quantization_config` describe the weights as they are now, or removes it.
void updateQuantizationConfig(Model& model);

} // namespace ws
