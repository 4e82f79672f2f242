#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <string>
#include <vector>

namespace ws {

/// A value in a pickle, as inert data. Where Python would call something, an Object records the call.
struct PickleValue {
    enum class Kind : uint8_t {
        None,
        Integer, ///< Booleans too
        Opaque,  ///< Floats, bytes and integers beyond 64 bits, which no tensor's description needs
        Text,
        Sequence,
        Dictionary,
        Global,     ///< `text` is "module.name"
        Object,     ///< `callable` applied to `arguments`, then given `state`
        Persistent, ///< A reference to data outside the pickle, described by `arguments`
    };

    Kind kind = Kind::None;
    int64_t integer = 0;
    std::string text{};
    std::vector<const PickleValue*> items{};
    std::vector<std::pair<const PickleValue*, const PickleValue*>> entries{};
    const PickleValue* callable = nullptr;
    const PickleValue* arguments = nullptr;
    const PickleValue* state = nullptr;

    /// The value under this key, or null. It is for short tables of attributes, and searches only so far.
    const PickleValue* entry(std::string_view key) const;
};

/// Parses binary pickles, protocols 2 to 5. Nothing is imported or called. Values may form cycles.
class Pickle {
public:
    Pickle(std::string_view bytes, const std::filesystem::path& path);
    Pickle(const Pickle&) = delete;
    Pickle& operator=(const Pickle&) = delete;

    const PickleValue& root() const { return *root_; }
    const std::deque<PickleValue>& values() const { return values_; }

private:
    std::deque<PickleValue> values_;
    const PickleValue* root_;
};

} // namespace ws
