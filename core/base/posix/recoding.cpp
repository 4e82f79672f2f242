#include "base/recoding.h"

#include <iconv.h>

#include <cstdint>

namespace ws {

std::optional<std::string> takeAsUtf8(std::string& bytes, const char* encoding) {
    std::string text(2 * bytes.size(), '\0');
    iconv_t converter = ::iconv_open("UTF-8", encoding);
    if (reinterpret_cast<intptr_t>(converter) == -1) {
        return std::nullopt;
    }
    char* in = bytes.data();
    char* out = text.data();
    size_t inLeft = bytes.size();
    size_t outLeft = text.size();
    ::iconv(converter, &in, &inLeft, &out, &outLeft);
    ::iconv_close(converter);
    bytes.erase(0, bytes.size() - inLeft);
    text.resize(text.size() - outLeft);
    return text;
}

} // namespace ws
