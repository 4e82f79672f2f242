#pragma once

// The LoRA adapter that PEFT would make for a rank and targets.

#include "memory/loaded_model.h"
#include "memory/request.h"

namespace ws {

struct LoraCount {
    int64_t rank = 0;
    std::vector<std::string> targets; ///< Those given, or PEFT's default
    int64_t modules = 0;
    int64_t trainable = 0;
    int64_t total = 0;
    /// Why PEFT may print other figures. Empty if nothing suggests it.
    std::vector<std::string> doubts{};
    std::vector<std::string> unmatched{}; ///< Targets that name no module, which PEFT passes over

    /// "LoRA of rank 8 on 60 modules: q_proj, v_proj"
    std::string summary() const;
    /// What `print_trainable_parameters()` prints.
    std::string peftLine() const;
};

/// Freezes `loaded` and appends the adapter's matrices. Fails where PEFT would, or where its count cannot be told.
LoraCount addLora(const Model& model, const LoraRequest& request, LoadedModel& loaded);

} // namespace ws
