#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace ws {

/// A 128-bit hash that identifies values by the file that they come from and each edit applied to them.
struct Key {
    uint64_t high = 0;
    uint64_t low = 0;

    auto operator<=>(const Key&) const = default;
};

class KeyBuilder {
public:
    void add(std::string_view text);
    void add(const Key& key);

    template <typename Number>
        requires std::is_arithmetic_v<Number> || std::is_enum_v<Number>
    void add(Number number) {
        bytes_.append(reinterpret_cast<const char*>(&number), sizeof number);
    }

    template <typename Item>
    void add(const std::vector<Item>& items) {
        add(items.size());
        for (const Item& item : items) {
            add(item);
        }
    }

    Key finish() const;

private:
    std::string bytes_;
};

template <typename... Parts>
Key makeKey(std::string_view kind, const Parts&... parts) {
    KeyBuilder builder;
    builder.add(kind);
    (builder.add(parts), ...);
    return builder.finish();
}

} // namespace ws
