#include "tokenizer/encoding/normal_form.h"

#include "base/error.h"

#include <unicode/bytestream.h>
#include <unicode/normalizer2.h>
#include <unicode/uniset.h>

namespace ws {

std::string inNormalForm(std::string_view text, NormalForm form) {
    UErrorCode status = U_ZERO_ERROR;
    static const icu::UnicodeSet known = [&] {
        icu::UnicodeSet characters(icu::UnicodeString(u"[:Age=9.0:]"), status);
        characters.freeze();
        return characters;
    }();
    const icu::Normalizer2* whole = icu::Normalizer2::getInstance(
        nullptr, form.isCompatible ? "nfkc" : "nfc", form.composes ? UNORM2_COMPOSE : UNORM2_DECOMPOSE, status);
    std::string normal;
    if (whole != nullptr) {
        icu::StringByteSink<std::string> sink(&normal);
        icu::FilteredNormalizer2(*whole, known).normalizeUTF8(0, text, sink, nullptr, status);
    }
    if (U_FAILURE(status) != 0) {
        fail("ICU cannot normalize the text ({}); install its data again.", u_errorName(status));
    }
    return normal;
}

} // namespace ws
