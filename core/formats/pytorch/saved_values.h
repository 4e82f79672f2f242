#pragma once

// What a training checkpoint holds besides tensors: counters, hyperparameters, and the state of schedulers.

#include "formats/checkpoint.h"

namespace ws {

class Pickle;

/// The key of a value that is all that its pickle holds.
inline constexpr std::string_view loneValueKey = "<value>";

/// Adds each value under the dotted path to it, unless `values` has that path from another file of the set.
/// It never fails: past a limit, a last entry says that the list is cut.
void findSavedValues(const Pickle& pickle, std::vector<Property>& values);

/// If the list is full, ends it with the entry that says so.
bool hasRoomForSavedValue(std::vector<Property>& values);

/// A path as valid UTF-8 of bounded length.
std::string savedValueKey(std::string_view path);

/// Reads it if it is still in its file. An array that was cut ends with an item that says so.
Json wholeSavedValue(const Property& saved);

} // namespace ws
