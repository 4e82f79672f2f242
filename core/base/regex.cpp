#include "base/regex.h"

#include "base/text.h"
#include "base/unicode.h"

// ICU has a type of this name too.
#define ONIG_ESCAPE_UCHAR_COLLISION
#include <oniguruma.h>

#include <mutex>

namespace ws {
namespace {

using MatchLimits = std::unique_ptr<OnigMatchParam, decltype(&onig_free_match_param)>;

MatchLimits limitsOf(size_t mostRetries) {
    MatchLimits limits(onig_new_match_param(), onig_free_match_param);
    if (!limits) {
        throw std::bad_alloc();
    }
    onig_set_retry_limit_in_match_of_match_param(limits.get(), mostRetries);
    return limits;
}

const OnigUChar* onigText(std::string_view text) {
    return reinterpret_cast<const OnigUChar*>(text.data());
}

} // namespace

std::optional<Regex> Regex::compile(std::string_view pattern, Syntax syntax) {
    if (!isValidUtf8(pattern)) {
        return std::nullopt;
    }
    // Oniguruma fills global tables while it compiles.
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    OnigEncoding encoding = ONIG_ENCODING_UTF8;
    onig_initialize(&encoding, 1);
    OnigRegex compiled = nullptr;
    if (onig_new(&compiled, onigText(pattern), onigText(pattern) + pattern.size(), ONIG_OPTION_NONE, encoding,
                 syntax == Syntax::Python ? ONIG_SYNTAX_PYTHON : ONIG_SYNTAX_ONIGURUMA, nullptr) != ONIG_NORMAL) {
        return std::nullopt;
    }
    Regex regex;
    regex.compiled_.reset(compiled, onig_free);
    return regex;
}

std::optional<bool> Regex::matchesStart(std::string_view text, size_t mostRetries) const {
    const OnigUChar* start = onigText(text);
    const int result = onig_match_with_param(compiled_.get(), start, start + text.size(), start, nullptr,
                                             ONIG_OPTION_CHECK_VALIDITY_OF_STRING, limitsOf(mostRetries).get());
    return result >= ONIG_MISMATCH ? std::optional(result >= 0) : std::nullopt;
}

bool Regex::forEachMatch(std::string_view text, size_t mostRetries,
                         const std::function<void(size_t, size_t)>& visit) const {
    const MatchLimits limits = limitsOf(mostRetries);
    const auto release = [](OnigRegion* owned) { onig_region_free(owned, 1); };
    const std::unique_ptr<OnigRegion, decltype(release)> region(onig_region_new(), release);
    if (!region) {
        throw std::bad_alloc();
    }
    const OnigUChar* first = onigText(text);
    const OnigUChar* last = first + text.size();
    size_t lastEnd = SIZE_MAX;
    for (size_t from = 0; from <= text.size();) {
        const int result = onig_search_with_param(compiled_.get(), first, last, first + from, last, region.get(),
                                                  ONIG_OPTION_NONE, limits.get());
        if (result == ONIGERR_MEMORY) {
            throw std::bad_alloc();
        }
        if (result < 0) {
            return result == ONIG_MISMATCH;
        }
        if (const auto end = static_cast<size_t>(region->end[0]); end != lastEnd) {
            visit(static_cast<size_t>(region->beg[0]), end);
            from = lastEnd = end;
        } else {
            from += from < text.size() ? characterAt(text, from).size() : 1;
        }
    }
    return true;
}

} // namespace ws
