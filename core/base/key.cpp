#include "base/key.h"

#include <xxhash.h>

namespace ws {

void KeyBuilder::add(std::string_view text) {
    add(text.size());
    bytes_.append(text);
}

void KeyBuilder::add(const Key& key) {
    add(key.high);
    add(key.low);
}

Key KeyBuilder::finish() const {
    const XXH128_hash_t hash = XXH3_128bits(bytes_.data(), bytes_.size());
    return {hash.high64, hash.low64};
}

} // namespace ws
