#include "formats/gguf/writer.h"

#include "formats/gguf/reader.h"
#include "formats/gguf/value_type.h"

#include <charconv>
#include <cmath>

namespace ws {
namespace {

using gguf::ValueType;

template <typename Number>
    requires std::is_arithmetic_v<Number>
void append(std::string& bytes, Number number) {
    bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void append(std::string& bytes, std::string_view text) {
    append(bytes, uint64_t{text.size()});
    bytes.append(text);
}

template <typename Item>
Item take(std::string_view& bytes) {
    if constexpr (std::is_arithmetic_v<Item>) {
        Item item{};
        bytes.copy(reinterpret_cast<char*>(&item), sizeof item);
        bytes.remove_prefix(sizeof item);
        return item;
    } else {
        const auto length = take<uint64_t>(bytes);
        Item text = asUtf8(bytes.substr(0, length));
        bytes.remove_prefix(length);
        return text;
    }
}

template <typename Value>
Property scalar(std::string key, ValueType type, const Value& value) {
    std::string bytes;
    append(bytes, uint32_t{type});
    append(bytes, value);
    Property property;
    property.key = std::move(key);
    property.value = value;
    property.encoded = [bytes = std::move(bytes)] { return bytes; };
    return property;
}

template <typename Item>
Property array(std::string key, ValueType type, std::span<const Item> items) {
    // Shared, since a model's keys are copied with it.
    const auto bytes = std::make_shared<std::string>();
    append(*bytes, uint32_t{gguf::Array});
    append(*bytes, uint32_t{type});
    append(*bytes, uint64_t{items.size()});
    const size_t start = bytes->size();
    for (const Item& item : items) {
        append(*bytes, item);
    }
    const auto firstItems = [bytes, start](int64_t count) {
        Json list = Json::array();
        for (std::string_view rest = std::string_view(*bytes).substr(start); count > 0; --count) {
            list.push_back(take<Item>(rest));
        }
        return list;
    };
    const int64_t length = std::ssize(items);
    Property property{std::move(key), firstItems(std::min(length, gguf::itemsKept)), length};
    if (length > gguf::itemsKept) {
        property.whole = [firstItems, length] { return firstItems(length); };
    }
    property.encoded = [bytes] { return *bytes; };
    return property;
}

template <typename Number>
std::optional<Property> parsedAs(const std::string& key, ValueType type, std::string_view typed) {
    Number number{};
    const auto [end, error] = std::from_chars(typed.begin(), typed.end(), number);
    const bool fits = error == std::errc() && end == typed.end() && std::isfinite(static_cast<double>(number));
    return fits ? std::optional(scalar(key, type, number)) : std::nullopt;
}

std::optional<Property> parsed(const std::string& key, uint32_t type, const std::string& typed) {
    using namespace gguf;
    switch (type) {
    case U8:
        return parsedAs<uint8_t>(key, U8, typed);
    case I8:
        return parsedAs<int8_t>(key, I8, typed);
    case U16:
        return parsedAs<uint16_t>(key, U16, typed);
    case I16:
        return parsedAs<int16_t>(key, I16, typed);
    case U32:
        return parsedAs<uint32_t>(key, U32, typed);
    case I32:
        return parsedAs<int32_t>(key, I32, typed);
    case U64:
        return parsedAs<uint64_t>(key, U64, typed);
    case I64:
        return parsedAs<int64_t>(key, I64, typed);
    case F32:
        return parsedAs<float>(key, F32, typed);
    case F64:
        return parsedAs<double>(key, F64, typed);
    case Bool:
        return isOneOf(typed, {"true", "false"}) ? std::optional(scalar(key, Bool, typed == "true")) : std::nullopt;
    case Text: {
        const Json quoted = typed.starts_with('"') ? Json::parse(typed, nullptr, false) : Json();
        return scalar(key, Text, quoted.is_string() ? quoted.get<std::string>() : typed);
    }
    default:
        return std::nullopt;
    }
}

int64_t alignmentOf(const Container& container) {
    const int64_t alignment = ggufAlignment(container.properties).value_or(0);
    if (alignment == 0) {
        failAt(container.path, "general.alignment is not a positive number; set it to 32, or remove it.");
    }
    return alignment;
}

/// The types to try, in order. llama.cpp refuses a file in which a key that it knows has another type.
std::vector<ValueType> typesForNewKey(std::string_view key) {
    using namespace gguf;
    const bool isSampling = key.starts_with("general.sampling.");
    if (key.starts_with("general.") && key != "general.alignment" && !key.ends_with(".count") && !isSampling) {
        return {Text};
    }
    for (const char* ending :
         {"factor", "freq_base", "epsilon", "scale", "scale_linear", "softcapping", ".temp", "top_p", "min_p"}) {
        if (key.ends_with(ending)) {
            return {F32};
        }
    }
    return {Bool, U32, I32, U64, I64, F32, Text};
}

} // namespace

void GgufKeys::set(Property property) {
    if (const auto found = std::ranges::find(properties_, property.key, &Property::key); found != properties_.end()) {
        *found = std::move(property);
    } else {
        properties_.push_back(std::move(property));
    }
}

void GgufKeys::setText(std::string key, std::string_view text) {
    set(scalar(std::move(key), gguf::Text, text));
}

void GgufKeys::setSize(std::string key, int64_t size) {
    if (size < 0 || size > UINT32_MAX) {
        fail("{} would be {}, which GGUF's 32 bits cannot hold; check the model's config.", key, size);
    }
    set(scalar(std::move(key), gguf::U32, static_cast<uint32_t>(size)));
}

void GgufKeys::setInteger(std::string key, int32_t number) {
    set(scalar(std::move(key), gguf::I32, number));
}

void GgufKeys::setFloat(std::string key, double number) {
    set(scalar(std::move(key), gguf::F32, static_cast<float>(number)));
}

void GgufKeys::setFlag(std::string key, bool flag) {
    set(scalar(std::move(key), gguf::Bool, flag));
}

void GgufKeys::setArray(std::string key, std::span<const std::string> items) {
    set(array(std::move(key), gguf::Text, items));
}

void GgufKeys::setArray(std::string key, std::span<const int32_t> items) {
    set(array(std::move(key), gguf::I32, items));
}

void GgufKeys::setArray(std::string key, std::span<const float> items) {
    set(array(std::move(key), gguf::F32, items));
}

void GgufKeys::setFlags(std::string key, std::span<const uint8_t> flags) {
    set(array(std::move(key), gguf::Bool, flags));
}

void GgufKeys::setTyped(const std::string& key, const std::string& typed) {
    using namespace gguf;
    const auto found = std::ranges::find(properties_, key, &Property::key);
    if (found == properties_.end()) {
        for (const ValueType type : typesForNewKey(key)) {
            if (std::optional<Property> property = parsed(key, type, typed)) {
                set(std::move(*property));
                return;
            }
        }
        fail("llama.cpp reads '{}' as a number, and '{}' is none; give one.", key, typed);
    }
    const std::string encoded = found->encoded();
    std::string_view bytes = encoded;
    const auto type = take<uint32_t>(bytes);
    if (type == Array) {
        fail("The GGUF key '{}' is a list, which a step cannot set; leave it, or remove it.", key);
    }
    std::optional<Property> property = parsed(key, type, typed);
    if (!property) {
        constexpr std::array<std::string_view, 13> names{"uint8",  "int8",    "uint16", "int16", "uint32",
                                                         "int32",  "float32", "bool",   "",      "",
                                                         "uint64", "int64",   "float64"};
        fail("The GGUF key '{}' is of type {}, which cannot hold '{}'; give a value like its present one, {}.", key,
             names.at(type), typed, found->value.dump());
    }
    *found = std::move(*property);
}

bool GgufKeys::remove(std::string_view key) {
    return std::erase_if(properties_, [&](const Property& property) { return property.key == key; }) > 0;
}

GgufLayout layOutGguf(const Container& container, const std::vector<GgufTensor>& tensors) {
    constexpr uint32_t version = 3;
    const auto padded = [alignment = alignmentOf(container)](int64_t bytes) {
        return checkedMul(ceilDiv(bytes, alignment), alignment);
    };
    GgufLayout layout{"GGUF", {}};
    std::string& header = layout.header;
    append(header, version);
    append(header, uint64_t{tensors.size()});
    append(header, uint64_t{container.properties.size()});
    for (const Property& property : container.properties) {
        append(header, property.key);
        header += property.encoded();
    }
    int64_t dataBytes = 0;
    for (const GgufTensor& tensor : tensors) {
        append(header, tensor.name);
        append(header, static_cast<uint32_t>(tensor.shape.size()));
        std::for_each(tensor.shape.rbegin(), tensor.shape.rend(), [&](int64_t length) { append(header, length); });
        append(header, tensor.type);
        append(header, dataBytes);
        layout.offsets.push_back(dataBytes);
        dataBytes = checkedAdd(dataBytes, padded(tensor.bytes));
    }
    const int64_t dataStart = padded(std::ssize(header));
    layout.fileBytes = checkedAdd(dataStart, dataBytes);
    for (int64_t& offset : layout.offsets) {
        offset += dataStart;
    }
    return layout;
}

} // namespace ws
