#pragma once

#include "base/file.h"
#include "base/limits.h"

#include <deque>
#include <optional>
#include <vector>

namespace ws {

/// A value in a pickle, as inert data. Where Python would call something, an Object records the call.
struct PickleValue {
    enum class Kind : uint8_t {
        None,
        Integer, ///< Booleans too
        Real,
        Opaque, ///< Such as integers beyond 64 bits, which no tensor's description needs
        Text,   ///< Python 2's strings too, which may be any bytes
        Bytes,
        Sequence,
        Dictionary,
        Global,     ///< `text` is "module.name"
        Object,     ///< `callable` applied to `arguments`, then given `state`
        Persistent, ///< A reference to data outside the pickle, described by `arguments`
    };

    /// Tells apart the Python types that share a kind, for writing a value again.
    enum class Form : uint8_t {
        Usual, ///< Of a sequence, a tuple
        List,
        Set,
        FrozenSet,
        ByteArray,
        Escaped, ///< Text of protocol 0, whose escapes are not decoded
    };

    Kind kind = Kind::None;
    Form form = Form::Usual;
    /// For a global: its name is a path of attributes, which can lead from a harmless module to any function.
    bool isIndirect : 1 = false;
    bool isBoolean : 1 = false; ///< For an integer
    /// For an integer beyond 64 bits: `text` has its digits, and not its bytes from the lowest up.
    bool isDecimal : 1 = false;
    uint32_t depth = 0;  ///< Of the values within it when it was made
    int64_t integer = 0; ///< For a real number, its bits
    std::string_view text{};
    std::vector<const PickleValue*> items{};
    std::vector<std::pair<const PickleValue*, const PickleValue*>> entries{};
    const PickleValue* callable = nullptr;
    const PickleValue* arguments = nullptr;
    const PickleValue* state = nullptr;

    /// The value under this key, or null. It is for short tables of attributes, and searches only so far.
    const PickleValue* entry(std::string_view key) const;
    /// The same in an object's state.
    const PickleValue* attribute(std::string_view key) const { return state != nullptr ? state->entry(key) : nullptr; }

    /// Empty unless it is a global.
    std::string_view globalName() const { return kind == Kind::Global ? text : ""; }
    /// The function or class that an object is a call of. Empty for anything else.
    std::string_view calledName() const { return callable != nullptr ? callable->globalName() : ""; }

    /// A call of `_codecs.encode`, which is how protocol 2 writes bytes.
    bool isEncodedBytes() const { return calledName() == "_codecs.encode" && !arguments->items.empty(); }
    /// The table of attributes of an nn.Module.
    bool isModuleState() const { return entry("_modules") != nullptr && entry("_parameters") != nullptr; }
    std::optional<double> number() const;
    std::optional<int64_t> size() const;
    /// Of a tuple, a list or a torch.Size. Empty past the limit on dimensions.
    std::optional<std::vector<int64_t>> sizes() const;
    /// How many items that tuple, list or torch.Size has.
    size_t sizeCount() const;
};

/// What a dictionary's key adds to the path that names a tensor. Opening and writing again must agree on it.
std::string keyLabel(const PickleValue& key, size_t index, size_t longest = std::string_view::npos);

/// Parses a pickle. Nothing is imported or called. Values may form cycles.
class Pickle {
public:
    Pickle(std::string bytes, const fs::path& path, int64_t instructionLimit = limits::pickleInstructions);
    Pickle(const Pickle&) = delete;
    Pickle& operator=(const Pickle&) = delete;

    const PickleValue& root() const { return *root_; }
    const std::deque<PickleValue>& values() const { return values_; }

private:
    class Machine;

    std::string bytes_;
    std::deque<std::string> names_;
    std::deque<PickleValue> values_;
    const PickleValue* root_ = nullptr;
};

/// The bytes of the pickle that starts at `offset`, which says nothing of its own length.
std::string pickleAt(const InputFile& file, int64_t offset, int64_t instructionLimit = limits::pickleInstructions);

[[noreturn]] void failAsLongPickle(const fs::path& path);

} // namespace ws
