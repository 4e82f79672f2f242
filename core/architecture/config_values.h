#pragma once

// Reads a config's values as transformers would. What is missing or unusable is refused by its key.

#include "architecture/architecture.h"

namespace ws {

/// Null also where the value is null.
const Json* setting(const Json& object, const char* key);

/// Positive, as is the number.
int64_t sizeIn(const Json& object, const char* key, int64_t fallback = 0);
double numberIn(const Json& object, const char* key, double fallback = 0);

/// The key must be absent or have one of these values.
void requireUsual(const Json& object, const char* key, const std::vector<Json>& usual);
/// The same for each key of a description's table.
void requireUsual(const Json& object, const Json& table);

/// An axis or a setting of the description.
int64_t positiveSize(const Architecture& architecture, const std::string& name, int64_t layer = 0);
/// `fallback` stands in where it is null.
double positiveNumber(const Architecture& architecture, const std::string& name, int64_t layer = 0,
                      double fallback = 0);

/// What a layer multiplies the products of its queries and keys by.
double scoreScaleOf(const Architecture& architecture, int64_t layer);

/// Refuses a config whose model may compute something else than its description says: one with code of its own, or
/// with a value that the description's `requires` rules out.
void requireAsDescribed(const Json& wholeConfig, const Architecture& architecture);

/// Refuses any class but the family's own with a language head, and its base model.
void requireLanguageModelClass(const Json& wholeConfig);

} // namespace ws
