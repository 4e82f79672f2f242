#pragma once

// Errors about a model, for a place that already says which model it is.

#include "model/model.h"

#include <map>

namespace ws {

std::string withoutPath(const std::string& message, const Model& model);

/// The choices that a model cannot take, gathered by their reason.
class Refusals {
public:
    void add(std::string_view choice, const std::string& message, const Model& model);

    /// "Not NF4, FP4: it is an adapter…"
    std::vector<std::string> lines() const;

private:
    std::map<std::string, std::vector<std::string>> choicesByReason_;
};

} // namespace ws
