#pragma once

// The parts of a tokenizer.json.

#include "base/fast_json.h"
#include "base/json.h"

namespace ws {

using Merge = std::pair<std::string_view, std::string_view>;

/// All of the file but its long lists.
Json pipelineOf(simdjson::dom::object object);

/// A merge is "a b" in older files, and a pair in newer ones.
Merge mergeOf(simdjson::dom::element element, const std::filesystem::path& path);

std::string typeOf(const Json& step);

/// A stage is null, one step, or a sequence of them.
std::vector<Json> stepsOf(const Json& stage, const char* listKey);

/// Null if it is absent.
Json at(const Json& object, const char* key);

/// For a message: ASCII, and cut if it is long.
std::string shownSteps(const Json& steps);

/// The first setting that makes a BPE model other than plain, such as "dropout". Empty if it has none.
std::string_view unsupportedBpeSetting(const Json& model);

} // namespace ws
