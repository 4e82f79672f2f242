#pragma once

#include "base/json.h"

#include <functional>

namespace ws {

/// Gives the value of a name in a formula. A config's key comes with its "$".
using FormulaNames = std::function<Json(std::string_view name)>;

/// Evaluates a formula of a family's description; families/README.md has the syntax. Refuses a config's value that does
/// not fit its operator, by the key's name.
Json evaluateFormula(std::string_view formula, const FormulaNames& names);

/// As in Python: false for null, zero and what is empty.
bool isTruthy(const Json& value);

/// Null is 0, and true is 1. Refuses anything else that is no integer, as `name`.
int64_t wholeNumberOf(const Json& value, std::string_view name);

} // namespace ws
