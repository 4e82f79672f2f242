#pragma once

// What quantizing for transformers and vLLM has in common: both swap whole linear layers for packed ones.

#include "edit/quantize/quantize_step.h"

namespace ws {

/// Fails if the family's description says that transformers cannot load it from this runtime's types.
/// `fact` is the key under "loading", and `instead` names the types to use.
void requireLoadable(const Model& model, const QuantizeStep& step, const std::string& fact, std::string_view instead);

/// The linear layers that the step selects: by default all but the head and the parts that are left whole. Tied ones
/// are left out, with a note. Stacked experts are split first, or refused where transformers would not read them so.
/// With `needsModules`, a matrix must be its module's `weight`, since its scales will stand beside it.
std::vector<size_t> selectLayers(Draft& draft, const QuantizeStep& step, bool needsModules);

/// The types that the step gives to some of the selected weights. Fails for a glob that matches none.
std::map<size_t, std::string> ownTypesAmong(const Model& model, const QuantizeStep& step,
                                            const std::vector<size_t>& selected);

/// Tells of the weights, if any, that stay whole for the length of their rows.
void noteUngrouped(Draft& draft, const std::vector<std::string>& names, int64_t group);

/// Whether transformers makes a linear layer of each expert's matrix in a quantized model. Otherwise it decodes and
/// stacks them while it loads.
bool loadsExpertsAsLayers(const Model& model);

/// `instead` names a type that works.
[[noreturn]] void refuseExperts(const Model& model, const QuantizeStep& step, const Weight& expert,
                                std::string_view instead);

/// Fails if nothing was packed, and has the other parameters checked.
void finishPacking(Draft& draft, const QuantizeStep& step);

} // namespace ws
