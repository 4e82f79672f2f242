#include "base/unicode.h"

#include "base/error.h"

#include <unicode/uchar.h>
#include <unicode/ucnv.h>
#include <unicode/unistr.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <array>

namespace ws {
namespace {

/// ICU's positions have 32 bits, so its macros are given only the few bytes around a character.
std::string_view lastCharacterBytes(std::string_view text, size_t end) {
    const size_t count = std::min<size_t>(end, U8_MAX_LENGTH);
    return text.substr(end - count, count);
}

const uint8_t* unsignedBytes(std::string_view text) {
    return reinterpret_cast<const uint8_t*>(text.data());
}

} // namespace

std::string_view characterAt(std::string_view text, size_t at) {
    const std::string_view bytes = text.substr(at, U8_MAX_LENGTH);
    int32_t end = 0;
    // NOLINTNEXTLINE(bugprone-inc-dec-in-conditions): within ICU's macro
    U8_FWD_1(unsignedBytes(bytes), end, std::ssize(bytes));
    return bytes.substr(0, static_cast<size_t>(end));
}

std::string_view characterBefore(std::string_view text, size_t end) {
    const size_t start = startOfCharacter(text, end - 1);
    return text.substr(start, end - start);
}

size_t startOfCharacter(std::string_view text, size_t at) {
    if (at >= text.size()) {
        return text.size();
    }
    const std::string_view bytes = lastCharacterBytes(text, at + 1);
    auto start = static_cast<int32_t>(bytes.size() - 1);
    U8_SET_CP_START(unsignedBytes(bytes), 0, start);
    return at + 1 - bytes.size() + static_cast<size_t>(start);
}

size_t characterCount(std::string_view text) {
    return static_cast<size_t>(std::ranges::count_if(text, [](char byte) { return !U8_IS_TRAIL(byte); }));
}

bool endsWithinCharacter(std::string_view bytes) {
    const std::string_view last = lastCharacterBytes(bytes, bytes.size());
    auto whole = static_cast<int32_t>(last.size());
    U8_TRUNCATE_IF_INCOMPLETE(unsignedBytes(last), 0, whole);
    return whole < std::ssize(last);
}

char32_t codePointOf(std::string_view character) {
    int32_t at = 0;
    UChar32 point = 0;
    // NOLINTNEXTLINE(bugprone-inc-dec-in-conditions): within ICU's macro
    U8_NEXT(unsignedBytes(character), at, std::ssize(character), point);
    return point < 0 ? invalidCodePoint : static_cast<char32_t>(point);
}

void appendCodePoint(std::string& text, char32_t point) {
    std::array<uint8_t, U8_MAX_LENGTH> bytes{};
    size_t count = 0;
    U8_APPEND_UNSAFE(bytes, count, point);
    text.append(reinterpret_cast<const char*>(bytes.data()), count);
}

bool isWhiteSpace(char32_t point) {
    return u_isUWhiteSpace(static_cast<UChar32>(point)) != 0;
}

bool controlsLayout(char32_t point) {
    const auto character = static_cast<UChar32>(point);
    return (U_GET_GC_MASK(character) & (U_GC_CC_MASK | U_GC_ZL_MASK | U_GC_ZP_MASK)) != 0 ||
           u_hasBinaryProperty(character, UCHAR_BIDI_CONTROL) != 0;
}

std::string validUtf8(std::string_view bytes) {
    std::string text;
    icu::UnicodeString::fromUTF8(bytes).toUTF8String(text);
    return text;
}

std::string decodeText(std::string_view bytes, const std::filesystem::path& path) {
    if (bytes.size() >= INT32_MAX / 2) {
        failAt(path, "it is too large for a text; give a part of it.");
    }
    UErrorCode status = U_ZERO_ERROR;
    int32_t markLength = 0;
    const char* marked =
        ucnv_detectUnicodeSignature(bytes.data(), static_cast<int32_t>(bytes.size()), &markLength, &status);
    const char* encoding = marked != nullptr ? marked : "UTF-8";
    const icu::LocalUConverterPointer converter(ucnv_open(encoding, &status));
    ucnv_setToUCallBack(converter.getAlias(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr, &status);
    std::u16string units(bytes.size(), u'\0');
    const char* next = bytes.data() + markLength;
    char16_t* end = units.data();
    ucnv_toUnicode(converter.getAlias(), &end, units.data() + units.size(), &next, bytes.data() + bytes.size(), nullptr,
                   1, &status);
    units.resize(static_cast<size_t>(end - units.data()));
    if (marked != nullptr ? units.find(u'\0') != std::u16string::npos : bytes.find('\0') != std::string_view::npos) {
        failAt(path, "it holds zero bytes, so it is not plain text, or is UTF-16 without a byte-order mark; save the "
                     "text as UTF-8.");
    }
    if (U_FAILURE(status) != 0) {
        failAt(path, "line {} is not {} text; save the file as UTF-8.", std::ranges::count(units, u'\n') + 1, encoding);
    }
    std::string text;
    icu::UnicodeString(UBool{0}, units.data(), static_cast<int32_t>(units.size())).toUTF8String(text);
    return text;
}

} // namespace ws
