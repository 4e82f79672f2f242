#pragma once

// Writes GGUF version 3, little-endian.

#include "formats/checkpoint.h"

#include <span>

namespace ws {

/// The keys of a file to be written. Setting one that is there replaces it in its place.
class GgufKeys {
public:
    explicit GgufKeys(std::vector<Property>& properties) : properties_(properties) {}

    void set(Property property);
    void setText(std::string key, std::string_view text);
    /// As uint32, which llama.cpp demands of sizes and token ids.
    void setSize(std::string key, int64_t size);
    void setInteger(std::string key, int32_t number);
    void setFloat(std::string key, double number);
    void setFlag(std::string key, bool flag);
    void setArray(std::string key, std::span<const std::string> items);
    void setArray(std::string key, std::span<const int32_t> items);
    void setArray(std::string key, std::span<const float> items);
    /// An array of bools, from ones and zeros.
    void setFlags(std::string key, std::span<const uint8_t> flags);
    /// Sets a key to what a person typed. One that is there keeps its type. A new one is a flag or a number if it reads
    /// as such, and else text. Fails if the value does not fit.
    void setTyped(const std::string& key, const std::string& typed);
    /// False if there was no such key.
    bool remove(std::string_view key);

private:
    std::vector<Property>& properties_;
};

struct GgufTensor {
    std::string name;
    Shape shape;
    uint32_t type; ///< ggml's id
    int64_t bytes;
};

struct GgufLayout {
    std::string header;           ///< Without the padding after it
    std::vector<int64_t> offsets; ///< In the file, for each tensor
    int64_t fileBytes = 0;        ///< The last tensor is padded like the others
};

GgufLayout layOutGguf(const Container& container, const std::vector<GgufTensor>& tensors);

} // namespace ws
