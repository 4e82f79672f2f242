#pragma once

// The families whose key-value cache is known, with what transformers assumes where a config is silent.

#include <cstdint>
#include <string_view>

namespace ws {

struct AttentionFamily {
    enum class Window : uint8_t {
        Stated,    ///< Wherever the config has a `sliding_window`
        Switched,  ///< The same, if `use_sliding_window` is set
        LateOnes,  ///< As `Switched`, from the layer `max_window_layers` on
        ListedOnly ///< As `Switched`, in layers that only `layer_types` can name
    };

    std::string_view modelType;
    // Defaults. With 0, the size follows from the others.
    int64_t heads = 0;
    int64_t keyValueHeads = 0;
    int64_t headSize = 0;
    int64_t window = 0;
    /// Every so many layers, one attends to all tokens.
    int64_t fullEvery = 0;
    Window windowRule = Window::Stated;
    bool hasMultiQuerySwitch = false;
    bool isEncoderDecoder = false;
};

/// Null for a `model_type` that is not in the table.
const AttentionFamily* findAttentionFamily(std::string_view modelType);

/// Whether every layer of this GGUF architecture caches plain keys and values.
bool hasPlainCacheInGguf(std::string_view architecture);

/// Whether the family reads its whole input at once, and generates nothing.
bool isEncoderFamily(std::string_view modelType);

} // namespace ws
