#include "tokenizer/texts.h"

#include "base/error.h"
#include "base/system.h"
#include "base/text.h"
#include "base/unicode.h"
#include "tokenizer/spaces.h"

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

} // namespace

std::string readProse(const fs::path& path) {
    std::string text = replaceAll(decodeText(readAll(path), path), "\r\n", "\n");
    std::ranges::replace(text, '\r', '\n');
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

} // namespace ws
