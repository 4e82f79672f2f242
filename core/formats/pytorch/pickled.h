#pragma once

// Pieces of a protocol 2 pickle, each of which leaves one value on the stack. They use only the instructions that
// `torch.load(weights_only=True)` accepts.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ws::pickled {

using Items = std::vector<std::string>;

std::string none();
std::string boolean(bool truth);
std::string integer(int64_t number);
/// From at most 255 bytes of two's complement, the lowest first.
std::string longInteger(std::string_view digits);
std::string real(double number);
std::string text(std::string_view utf8);
std::string bytes(std::string_view data);

std::string tuple(const Items& items);
std::string integers(const std::vector<int64_t>& numbers);
std::string list(const Items& items);
/// Each entry is a key followed by its value.
std::string dictionary(const Items& entries);
std::string orderedDictionary(const Items& entries);
std::string withAttributes(const std::string& object, const std::string& attributes);

/// `name` is "module.name".
std::string global(std::string_view name);
std::string call(std::string_view function, const Items& arguments);
std::string persistent(const Items& fields);

/// `value`, which `recalled` can name again further on.
std::string memoized(const std::string& value, uint32_t slot);
std::string recalled(uint32_t slot);

/// The whole pickle.
std::string document(const std::string& root);

} // namespace ws::pickled
