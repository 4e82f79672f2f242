#include "formats/blobs.h"

#include "base/error.h"

#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <array>
#include <vector>

namespace ws {
namespace {

constexpr size_t sha256Bytes = 32;

std::string digestInName(const fs::path& path) {
    constexpr std::string_view ollamaPrefix = "sha256-";
    std::string name = path.filename().string();
    const bool saysSha256 = name.starts_with(ollamaPrefix);
    name.erase(0, saysSha256 ? ollamaPrefix.size() : 0);
    if (name.size() != 2 * sha256Bytes || name.find_first_not_of("0123456789abcdef") != std::string::npos) {
        return "";
    }
    // The store that Hugging Face's repositories share has names of this length too, from another hash. Its files are
    // one folder deeper.
    std::error_code unreadable;
    return saysSha256 || fs::canonical(fs::absolute(path).parent_path(), unreadable).filename() == "blobs" ? name : "";
}

} // namespace

std::string promisedSha256(fs::path path) {
    constexpr int mostLinks = 40;
    std::error_code notALink;
    for (int link = 0; link < mostLinks && !notALink; ++link) {
        if (std::string digest = digestInName(path); !digest.empty()) {
            return digest;
        }
        path = path.parent_path() / fs::read_symlink(path, notALink);
    }
    return "";
}

std::string sha256Of(Job& job, const InputFile& file) {
    const auto require = [&](bool succeeded) {
        if (!succeeded) {
            failAt(file.path(), "OpenSSL could not compute its SHA-256; check OpenSSL's configuration.");
        }
    };
    const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
    require(context && EVP_DigestInit_ex(context.get(), EVP_sha256(), nullptr) == 1);
    std::vector<char> piece(size_t{1} << 18);
    for (int64_t offset = 0; offset < file.size(); offset += std::ssize(piece)) {
        job.throwIfCancelled();
        const int64_t bytes = std::min(std::ssize(piece), file.size() - offset);
        file.read(offset, bytes, piece.data());
        require(EVP_DigestUpdate(context.get(), piece.data(), static_cast<size_t>(bytes)) == 1);
        job.advance(bytes);
    }
    std::array<unsigned char, sha256Bytes> digest{};
    require(EVP_DigestFinal_ex(context.get(), digest.data(), nullptr) == 1);
    return fmt::format("{:02x}", fmt::join(digest, ""));
}

} // namespace ws
