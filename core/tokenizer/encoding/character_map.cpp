#include "tokenizer/encoding/character_map.h"

#include "base/error.h"
#include "base/text.h"

#include <cstring>

namespace ws {
namespace {

// A unit holds either a value, with the top bit set, or a node's byte, whether a key ends there, and the offset that
// is XORed with its position and a byte to give a child's position.
constexpr uint32_t valueBit = 1U << 31;
constexpr uint32_t endsKeyBit = 1U << 8;
constexpr uint32_t farOffsetBit = 1U << 9;

size_t offsetIn(uint32_t unit) {
    return size_t{unit >> 10} << ((unit & farOffsetBit) != 0 ? 8 : 0);
}

} // namespace

CharacterMap::CharacterMap(std::string_view bytes, const std::filesystem::path& path) {
    if (bytes.empty()) {
        return;
    }
    uint32_t trieBytes = 0;
    std::memcpy(&trieBytes, bytes.data(), std::min(bytes.size(), sizeof trieBytes));
    bytes.remove_prefix(std::min(bytes.size(), sizeof trieBytes));
    if (trieBytes == 0 || trieBytes % sizeof(uint32_t) != 0 || trieBytes >= bytes.size() || bytes.back() != '\0' ||
        !isValidUtf8(bytes.substr(trieBytes))) {
        failDamaged(path, "its rules for normalizing are not whole");
    }
    units_.resize(trieBytes / sizeof(uint32_t));
    std::memcpy(units_.data(), bytes.data(), trieBytes);
    replacements_ = bytes.substr(trieBytes);
}

CharacterMap::Rule CharacterMap::ruleFor(std::string_view text) const {
    Rule rule;
    size_t position = units_.empty() ? 0 : offsetIn(units_[0]);
    for (size_t length = 1; length <= text.size(); ++length) {
        const auto byte = static_cast<uint8_t>(text[length - 1]);
        position ^= byte;
        if (position >= units_.size() || (units_[position] & (valueBit | 0xFF)) != byte) {
            break;
        }
        const uint32_t unit = units_[position];
        position ^= offsetIn(unit);
        if ((unit & endsKeyBit) != 0 && position < units_.size()) {
            if (const size_t start = units_[position] & ~valueBit; start < replacements_.size()) {
                rule = {length, &replacements_[start]};
            }
        }
    }
    return rule;
}

} // namespace ws
