#include "tokenizer/encoding/unicode.h"

#include "tokenizer/utf8.h"

#include <utf8proc.h>

#include <array>
#include <vector>

namespace ws {
namespace {

/// A general category, by an old character of three bytes and one of four.
using Category = std::array<char32_t, 2>;

constexpr Category cf{0x206F, 0x1D17A}, ll{0xABBF, 0x1DF1E}, lm{0xAB69, 0x1AFFE}, lo{0xABE2, 0x1DF0A},
    lu{0xA7F5, 0x1D7CA}, mc{0xABEC, 0x1D172}, mn{0xABED, 0x1DAAF}, nd{0xABF9, 0x1D7FF}, nl{0xA6EF, 0x1246E},
    no{0xA835, 0x1D378}, pd{0x30A0, 0x10EAD}, po{0xABEB, 0x1DA8B}, sm{0x2B4C, 0x1D7C3}, so{0xAA79, 0x1DA86},
    unassigned{0xFDD0, 0x1FFFE};

struct Recent {
    char32_t first;
    char32_t last;
    Category category;
    int version;
};

constexpr auto recentCharacters = std::to_array<Recent>(
    {{0x897, 0x897, mn, 16},     {0xCF3, 0xCF3, mc, 15},     {0xECE, 0xECE, mn, 15},     {0x1B4E, 0x1B4F, po, 16},
     {0x1B7F, 0x1B7F, po, 16},   {0x1C89, 0x1C89, lu, 16},   {0x1C8A, 0x1C8A, ll, 16},   {0x2427, 0x2429, so, 16},
     {0x2FFC, 0x2FFF, so, 15},   {0x31E4, 0x31E5, so, 16},   {0x31EF, 0x31EF, so, 15},   {0xA7CB, 0xA7CC, lu, 16},
     {0xA7CD, 0xA7CD, ll, 16},   {0xA7DA, 0xA7DA, lu, 16},   {0xA7DB, 0xA7DB, ll, 16},   {0xA7DC, 0xA7DC, lu, 16},
     {0x105C0, 0x105F3, lo, 16}, {0x10D40, 0x10D49, nd, 16}, {0x10D4A, 0x10D4D, lo, 16}, {0x10D4E, 0x10D4E, lm, 16},
     {0x10D4F, 0x10D4F, lo, 16}, {0x10D50, 0x10D65, lu, 16}, {0x10D69, 0x10D6D, mn, 16}, {0x10D6E, 0x10D6E, pd, 16},
     {0x10D6F, 0x10D6F, lm, 16}, {0x10D70, 0x10D85, ll, 16}, {0x10D8E, 0x10D8F, sm, 16}, {0x10EC2, 0x10EC4, lo, 16},
     {0x10EFC, 0x10EFC, mn, 16}, {0x10EFD, 0x10EFF, mn, 15}, {0x1123F, 0x11240, lo, 15}, {0x11241, 0x11241, mn, 15},
     {0x11380, 0x11389, lo, 16}, {0x1138B, 0x1138B, lo, 16}, {0x1138E, 0x1138E, lo, 16}, {0x11390, 0x113B5, lo, 16},
     {0x113B7, 0x113B7, lo, 16}, {0x113B8, 0x113BA, mc, 16}, {0x113BB, 0x113C0, mn, 16}, {0x113C2, 0x113C2, mc, 16},
     {0x113C5, 0x113C5, mc, 16}, {0x113C7, 0x113CA, mc, 16}, {0x113CC, 0x113CD, mc, 16}, {0x113CE, 0x113CE, mn, 16},
     {0x113CF, 0x113CF, mc, 16}, {0x113D0, 0x113D0, mn, 16}, {0x113D1, 0x113D1, lo, 16}, {0x113D2, 0x113D2, mn, 16},
     {0x113D3, 0x113D3, lo, 16}, {0x113D4, 0x113D5, po, 16}, {0x113D7, 0x113D8, po, 16}, {0x113E1, 0x113E2, mn, 16},
     {0x116D0, 0x116E3, nd, 16}, {0x11B00, 0x11B09, po, 15}, {0x11BC0, 0x11BE0, lo, 16}, {0x11BE1, 0x11BE1, po, 16},
     {0x11BF0, 0x11BF9, nd, 16}, {0x11DE0, 0x11DE9, nd, 17}, {0x11F00, 0x11F01, mn, 15}, {0x11F02, 0x11F02, lo, 15},
     {0x11F03, 0x11F03, mc, 15}, {0x11F04, 0x11F10, lo, 15}, {0x11F12, 0x11F33, lo, 15}, {0x11F34, 0x11F35, mc, 15},
     {0x11F36, 0x11F3A, mn, 15}, {0x11F3E, 0x11F3F, mc, 15}, {0x11F40, 0x11F40, mn, 15}, {0x11F41, 0x11F41, mc, 15},
     {0x11F42, 0x11F42, mn, 15}, {0x11F43, 0x11F4F, po, 15}, {0x11F50, 0x11F59, nd, 15}, {0x11F5A, 0x11F5A, mn, 16},
     {0x1342F, 0x1342F, lo, 15}, {0x13439, 0x1343F, cf, 15}, {0x13440, 0x13440, mn, 15}, {0x13441, 0x13446, lo, 15},
     {0x13447, 0x13455, mn, 15}, {0x13460, 0x143FA, lo, 16}, {0x16100, 0x1611D, lo, 16}, {0x1611E, 0x16129, mn, 16},
     {0x1612A, 0x1612C, mc, 16}, {0x1612D, 0x1612F, mn, 16}, {0x16130, 0x16139, nd, 16}, {0x16D40, 0x16D42, lm, 16},
     {0x16D43, 0x16D6A, lo, 16}, {0x16D6B, 0x16D6C, lm, 16}, {0x16D6D, 0x16D6F, po, 16}, {0x16D70, 0x16D79, nd, 16},
     {0x16FF4, 0x16FF6, nl, 17}, {0x18CFF, 0x18CFF, lo, 16}, {0x1B132, 0x1B132, lo, 15}, {0x1B155, 0x1B155, lo, 15},
     {0x1CC00, 0x1CCEF, so, 16}, {0x1CCF0, 0x1CCF9, nd, 16}, {0x1CD00, 0x1CEB3, so, 16}, {0x1D2C0, 0x1D2D3, no, 15},
     {0x1DF25, 0x1DF2A, ll, 15}, {0x1E030, 0x1E06D, lm, 15}, {0x1E08F, 0x1E08F, mn, 15}, {0x1E4D0, 0x1E4EA, lo, 15},
     {0x1E4EB, 0x1E4EB, lm, 15}, {0x1E4EC, 0x1E4EF, mn, 15}, {0x1E4F0, 0x1E4F9, nd, 15}, {0x1E5D0, 0x1E5ED, lo, 16},
     {0x1E5EE, 0x1E5EF, mn, 16}, {0x1E5F0, 0x1E5F0, lo, 16}, {0x1E5F1, 0x1E5FA, nd, 16}, {0x1E5FF, 0x1E5FF, po, 16},
     {0x1F6DC, 0x1F6DC, so, 15}, {0x1F774, 0x1F776, so, 15}, {0x1F77B, 0x1F77F, so, 15}, {0x1F7D9, 0x1F7D9, so, 15},
     {0x1F8B2, 0x1F8BB, so, 16}, {0x1F8C0, 0x1F8C1, so, 16}, {0x1FA75, 0x1FA77, so, 15}, {0x1FA87, 0x1FA88, so, 15},
     {0x1FA89, 0x1FA89, so, 16}, {0x1FA8F, 0x1FA8F, so, 16}, {0x1FAAD, 0x1FAAF, so, 15}, {0x1FABB, 0x1FABD, so, 15},
     {0x1FABE, 0x1FABE, so, 16}, {0x1FABF, 0x1FABF, so, 15}, {0x1FAC6, 0x1FAC6, so, 16}, {0x1FACE, 0x1FACF, so, 15},
     {0x1FADA, 0x1FADB, so, 15}, {0x1FADC, 0x1FADC, so, 16}, {0x1FADF, 0x1FADF, so, 16}, {0x1FAE8, 0x1FAE8, so, 15},
     {0x1FAE9, 0x1FAE9, so, 16}, {0x1FAF7, 0x1FAF8, so, 15}, {0x1FBCB, 0x1FBEF, so, 16}, {0x2B739, 0x2B739, lo, 15},
     {0x2EBF0, 0x2EE5D, lo, 15}, {0x31350, 0x323AF, lo, 15}});

struct CodePointRange {
    char32_t first;
    char32_t last;
};

/// Those that take part in normalizing only since Unicode 10, and U+11A7, which older utf8proc takes for a consonant.
constexpr auto inertCharacters = std::to_array<CodePointRange>(
    {{0x558, 0x558},     {0x58B, 0x58C},     {0x5C8, 0x5C9},     {0x7FD, 0x7FD},     {0x897, 0x89F},
     {0x8CA, 0x8D3},     {0x9FE, 0x9FE},     {0xC3C, 0xC3C},     {0xD3B, 0xD3C},     {0xEBA, 0xEBA},
     {0x11A7, 0x11A7},   {0x1715, 0x1715},   {0x1ABF, 0x1AF0},   {0x1DF6, 0x1DFA},   {0x209D, 0x209F},
     {0x32FF, 0x32FF},   {0xA7F1, 0xA7F4},   {0xA82C, 0xA82C},   {0xAB69, 0xAB69},   {0x105C9, 0x105C9},
     {0x105D2, 0x105D2}, {0x105DA, 0x105DA}, {0x105E4, 0x105E4}, {0x10781, 0x10785}, {0x10787, 0x107B0},
     {0x107B2, 0x107BF}, {0x10D24, 0x10D27}, {0x10D69, 0x10D6D}, {0x10EAB, 0x10EAC}, {0x10ECB, 0x10ECF},
     {0x10EF0, 0x10EFB}, {0x10EFD, 0x10EFF}, {0x10F46, 0x10F50}, {0x10F82, 0x10F85}, {0x11070, 0x11070},
     {0x1133B, 0x1133B}, {0x11383, 0x11383}, {0x11385, 0x11385}, {0x1138E, 0x1138E}, {0x11391, 0x11391},
     {0x113B8, 0x113B8}, {0x113BB, 0x113BB}, {0x113C2, 0x113C2}, {0x113C5, 0x113C5}, {0x113C7, 0x113C9},
     {0x113CE, 0x113D0}, {0x1145E, 0x1145E}, {0x11839, 0x1183A}, {0x11930, 0x11930}, {0x11938, 0x11938},
     {0x1193D, 0x1193E}, {0x11943, 0x11943}, {0x119E0, 0x119E0}, {0x11A34, 0x11A34}, {0x11A47, 0x11A47},
     {0x11A99, 0x11A99}, {0x11D42, 0x11D42}, {0x11D44, 0x11D45}, {0x11D97, 0x11D97}, {0x11F41, 0x11F42},
     {0x1611E, 0x16129}, {0x1612F, 0x1612F}, {0x16D67, 0x16D6A}, {0x16FF0, 0x16FF1}, {0x1B123, 0x1B126},
     {0x1CCD6, 0x1CCF9}, {0x1D127, 0x1D128}, {0x1D250, 0x1D252}, {0x1D25B, 0x1D25C}, {0x1D25F, 0x1D25F},
     {0x1D280, 0x1D281}, {0x1D6A6, 0x1D6A6}, {0x1DF95, 0x1DF95}, {0x1DFCD, 0x1DFFF}, {0x1E030, 0x1E06D},
     {0x1E08F, 0x1E08F}, {0x1E130, 0x1E136}, {0x1E2AE, 0x1E2AE}, {0x1E2EC, 0x1E2EF}, {0x1E4EC, 0x1E4EF},
     {0x1E5EE, 0x1E5EF}, {0x1E6E3, 0x1E6E3}, {0x1E6E6, 0x1E6E6}, {0x1E6EE, 0x1E6EF}, {0x1E6F5, 0x1E6F5},
     {0x1F16C, 0x1F16C}, {0x1FBF0, 0x1FBF9}});

template <typename Table>
const Table::value_type* rangeOf(const Table& table, char32_t point) {
    const auto* found = std::ranges::lower_bound(table, point, {}, &Table::value_type::last);
    return found != table.end() && found->first <= point ? found : nullptr;
}

int combiningClassOf(int32_t point) {
    return utf8proc_get_property(point)->combining_class;
}

/// Empties `points`, which are decomposed. utf8proc's own ordering takes quadratic time on a long run of marks.
void appendOrdered(std::vector<int32_t>& points, bool composes, std::string& text) {
    const auto isMark = [](int32_t point) { return combiningClassOf(point) != 0; };
    for (auto run = points.begin(); run != points.end();) {
        run = std::find_if(run, points.end(), isMark);
        const auto end = std::find_if_not(run, points.end(), isMark);
        if (end - run > 1) {
            std::ranges::stable_sort(run, end, {}, combiningClassOf);
        }
        run = end;
    }
    if (composes && points.size() > 1) {
        points.resize(static_cast<size_t>(utf8proc_normalize_utf32(
            points.data(), std::ssize(points), static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE))));
    }
    for (const int32_t point : points) {
        appendCodePoint(text, static_cast<char32_t>(point));
    }
    points.clear();
}

} // namespace

std::optional<std::string> withOldCharacters(std::string_view text, UnicodeVersion version) {
    std::optional<std::string> replaced;
    for (size_t at = 0; at < text.size(); ++at) {
        if (static_cast<unsigned char>(text[at]) < 0xE0) {
            continue;
        }
        const std::string_view character = characterAt(text, at);
        if (const Recent* recent = rangeOf(recentCharacters, codePointOf(character))) {
            const Category& category = recent->version <= static_cast<int>(version) ? recent->category : unassigned;
            std::string old;
            appendCodePoint(old, category[character.size() == 4 ? 1 : 0]);
            (replaced ? *replaced : replaced.emplace(text)).replace(at, old.size(), old);
        }
    }
    return replaced;
}

std::string inNormalForm(std::string_view text, NormalForm form) {
    const auto options = static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (form.isCompatible ? UTF8PROC_COMPAT : 0));
    std::string normal;
    normal.reserve(text.size());
    std::vector<int32_t> points;
    std::array<int32_t, 32> parts{}; // The longest decomposition has 18.
    for (size_t at = 0; at < text.size();) {
        const std::string_view character = characterAt(text, at);
        at += character.size();
        const char32_t point = codePointOf(character);
        if (point < 0x80) {
            appendOrdered(points, form.composes, normal);
            points.push_back(static_cast<int32_t>(point));
        } else if (rangeOf(inertCharacters, point) != nullptr) {
            appendOrdered(points, form.composes, normal);
            normal += character;
        } else {
            const auto count =
                utf8proc_decompose_char(static_cast<int32_t>(point), parts.data(), std::ssize(parts), options, nullptr);
            points.insert(points.end(), parts.begin(),
                          parts.begin() + std::clamp<ptrdiff_t>(count, 0, std::ssize(parts)));
        }
    }
    appendOrdered(points, form.composes, normal);
    return normal;
}

bool isWhiteSpace(char32_t point) {
    constexpr auto spaces = std::to_array<CodePointRange>({{0x9, 0xD},
                                                           {0x20, 0x20},
                                                           {0x85, 0x85},
                                                           {0xA0, 0xA0},
                                                           {0x1680, 0x1680},
                                                           {0x2000, 0x200A},
                                                           {0x2028, 0x2029},
                                                           {0x202F, 0x202F},
                                                           {0x205F, 0x205F},
                                                           {0x3000, 0x3000}});
    return rangeOf(spaces, point) != nullptr;
}

} // namespace ws
