#include "base/error.h"
#include "base/unicode.h"
#include "tokenizer/encoding/word_model.h"
#include <algorithm>

namespace ws {

void Fallback::findBytesIn(const PieceIds& ids) {
    bytes.resize(256);
    for (size_t byte = 0; byte < bytes.size(); ++byte) {
        bytes[byte] = ids.find(fmt::format("<0x{:02X}>", byte));
    }
}

bool Fallback::appendBytes(std::string_view character, std::vector<int32_t>& ids) const {
    const auto tokenOf = [&](char byte) { return bytes[static_cast<uint8_t>(byte)]; };
    if (bytes.empty() || std::ranges::count(character, noToken, tokenOf) > 0) {
        return false;
    }
    std::ranges::transform(character, std::back_inserter(ids), tokenOf);
    return true;
}

void Fallback::append(std::string_view character, std::vector<int32_t>& ids) const {
    if (appendBytes(character, ids)) {
        return;
    }
    if (unknown == noToken) {
        fail("The tokenizer has no token for U+{:04X} or for its bytes; take that character out of the text.",
             static_cast<uint32_t>(codePointOf(character)));
    }
    if (!fusesUnknown || ids.empty() || ids.back() != unknown) {
        ids.push_back(unknown);
    }
}

} // namespace ws
