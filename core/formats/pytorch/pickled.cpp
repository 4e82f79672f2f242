#include "formats/pytorch/pickled.h"

#include "base/text.h"
#include "base/unicode.h"

#include <bit>

namespace ws::pickled {
namespace {

template <typename Number>
std::string instruction(char opcode, Number argument) {
    return std::string(1, opcode).append(reinterpret_cast<const char*>(&argument), sizeof argument);
}

/// In batches, as Python does, so that a long list does not need as long a stack.
std::string filled(std::string container, const Items& items, char opcode) {
    constexpr size_t batch = 1000;
    for (size_t index = 0; index < items.size(); ++index) {
        container.append(index % batch == 0 ? "(" : "").append(items[index]);
        if ((index + 1) % batch == 0 || index + 1 == items.size()) {
            container += opcode;
        }
    }
    return container;
}

} // namespace

std::string none() {
    return "N";
}

std::string boolean(bool truth) {
    return truth ? "\x88" : "\x89";
}

std::string integer(int64_t number) {
    if (number >= 0 && number <= UINT8_MAX) {
        return instruction('K', static_cast<uint8_t>(number));
    }
    if (number >= INT32_MIN && number <= INT32_MAX) {
        return instruction('J', static_cast<int32_t>(number));
    }
    return longInteger({reinterpret_cast<const char*>(&number), sizeof number});
}

std::string longInteger(std::string_view digits) {
    return instruction('\x8a', static_cast<uint8_t>(digits.size())).append(digits);
}

std::string real(double number) {
    return instruction('G', __builtin_bswap64(std::bit_cast<uint64_t>(number)));
}

std::string text(std::string_view utf8) {
    return instruction('X', static_cast<uint32_t>(utf8.size())).append(utf8);
}

// Protocol 2 has no bytes, so each is written as the character of the same number.
std::string bytes(std::string_view data) {
    std::string characters;
    for (const char byte : data) {
        appendCodePoint(characters, static_cast<uint8_t>(byte));
    }
    return call("_codecs.encode", {text(characters), text("latin1")});
}

std::string tuple(const Items& items) {
    return items.empty() ? ")" : "(" + join(items, "") + "t";
}

std::string integers(const std::vector<int64_t>& numbers) {
    Items items;
    items.reserve(numbers.size());
    for (const int64_t number : numbers) {
        items.push_back(integer(number));
    }
    return tuple(items);
}

std::string list(const Items& items) {
    return filled("]", items, 'e');
}

std::string dictionary(const Items& entries) {
    return filled("}", entries, 'u');
}

std::string orderedDictionary(const Items& entries) {
    return filled(call("collections.OrderedDict", {}), entries, 'u');
}

std::string withAttributes(const std::string& object, const std::string& attributes) {
    return object + attributes + "b";
}

std::string global(std::string_view name) {
    std::string lines(name);
    lines[lines.rfind('.')] = '\n';
    return "c" + lines + "\n";
}

std::string call(std::string_view function, const Items& arguments) {
    return global(function) + tuple(arguments) + "R";
}

std::string persistent(const Items& fields) {
    return tuple(fields) + "Q";
}

std::string memoized(const std::string& value, uint32_t slot) {
    return value + instruction('r', slot);
}

std::string recalled(uint32_t slot) {
    return instruction('j', slot);
}

std::string document(const std::string& root) {
    return "\x80\x02" + root + ".";
}

} // namespace ws::pickled
