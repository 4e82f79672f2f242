#include "tokenizer/texts.h"

#include "base/error.h"
#include "base/recoding.h"
#include "base/system.h"
#include "base/text.h"
#include "tokenizer/utf8.h"

#include <array>
#include <fstream>

namespace ws {
namespace {

/// Some 25 million tokens, which is more than any evaluation takes.
constexpr size_t mostBytes = 100'000'000;

/// As a stream, so that a pipe can be read too.
std::string readAll(const fs::path& path) {
    if (std::error_code unreadable; fs::is_directory(path, unreadable)) {
        failAt(path, "it is a folder; name a text file.");
    }
    std::ifstream stream(path, std::ios::binary);
    if (!stream) {
        failAt(path, "it cannot be opened ({}); check the path.", lastSystemError());
    }
    std::string bytes;
    std::array<char, 1 << 16> block{};
    while (stream && bytes.size() <= mostBytes) {
        stream.read(block.data(), block.size());
        bytes.append(block.data(), static_cast<size_t>(stream.gcount()));
    }
    if (stream.bad()) {
        failAt(path, "reading failed ({}); check the disk and try again.", lastSystemError());
    }
    if (bytes.size() > mostBytes) {
        failAt(path, "it passes the limit of {} for a text; give a part of it.", formatBytes(mostBytes));
    }
    return bytes;
}

/// By iconv's name. Without a mark, UTF-16 is evident from the zero bytes of its spaces and other ASCII, which all lie
/// on one side; UTF-8 text has none.
const char* encodingOf(std::string_view bytes) {
    using namespace std::string_view_literals;
    for (const auto& [mark, name] : {std::pair{"\xFF\xFE\0\0"sv, "UTF-32LE"},
                                     {"\0\0\xFE\xFF"sv, "UTF-32BE"},
                                     {"\xFF\xFE"sv, "UTF-16LE"},
                                     {"\xFE\xFF"sv, "UTF-16BE"}}) {
        if (bytes.starts_with(mark)) {
            return name;
        }
    }
    std::array<size_t, 2> zeros{};
    for (size_t at = 0; at < bytes.size(); ++at) {
        zeros[at % 2] += bytes[at] == '\0' ? 1U : 0U;
    }
    const auto [fewer, more] = std::ranges::minmax(zeros);
    const bool isEvident = bytes.size() % 2 == 0 && more > 10 * fewer && 20 * more >= bytes.size();
    return !isEvident ? "UTF-8" : zeros[1] > zeros[0] ? "UTF-16LE" : "UTF-16BE";
}

bool looksBinary(std::string_view text) {
    const auto controls = std::ranges::count_if(
        text, [](unsigned char byte) { return byte < ' ' && (byte < '\t' || byte > '\r') && byte != 0x1B; });
    return text.find('\0') != std::string_view::npos || (controls > 2 && 20 * controls > std::ssize(text));
}

} // namespace

std::string readProse(const fs::path& path) {
    std::string bytes = readAll(path);
    const char* encoding = encodingOf(bytes);
    std::optional<std::string> converted = takeAsUtf8(bytes, encoding);
    if (!converted) {
        failAt(path, "this system cannot convert {}; save the file as UTF-8.", encoding);
    }
    std::string text = std::move(*converted);
    if (looksBinary(text) || (std::string_view(encoding) == "UTF-8" && looksBinary(bytes))) {
        failAt(path, "it holds zero bytes or control characters, so it is not plain text; save the text as UTF-8.");
    }
    text = replaceAll(replaceAll(text, "\r\n", "\n"), "\r", "\n");
    // A guess at an older encoding would turn into a wrong perplexity without anyone noticing.
    if (!bytes.empty() || !isValidUtf8(text)) {
        failAt(path, "line {} is not {} text; save the file as UTF-8.", std::ranges::count(text, '\n') + 1, encoding);
    }
    text.erase(0, text.starts_with(byteOrderMark) ? byteOrderMark.size() : 0);
    if (text.empty()) {
        failAt(path, "it is empty; name a file with some text.");
    }
    return text;
}

std::optional<fs::path> ownEvaluationText(const fs::path& model) {
    std::error_code absent;
    const bool isSample = fs::equivalent(model, sampleModelFolder(), absent);
    return isSample ? std::optional(sampleModelFolder().replace_extension(".txt")) : std::nullopt;
}

std::string validUtf8(std::string_view bytes) {
    std::string text;
    text.reserve(bytes.size());
    for (size_t at = 0; at < bytes.size();) {
        const std::string_view character = characterAt(bytes, at);
        if (isValidUtf8(character)) {
            text += character;
            at += character.size();
            continue;
        }
        // One mark stands for all of a character that was cut short.
        const size_t end = at + character.size();
        for (++at; at < end && (static_cast<uint8_t>(bytes[at]) & 0xC0) == 0x80;) {
            ++at;
        }
        text += "\uFFFD";
    }
    return text;
}

} // namespace ws
