#include "base/hub/hub_file.h"

#include "base/cache.h"
#include "base/checked.h"
#include "base/read_failure.h"

#include <cstring>

namespace ws {
namespace {

constexpr int64_t hubBlockBytes = 16 << 10;
constexpr int64_t mostBlocksInRequest = 512;

Cache& fetchedBlocks() {
    static Cache cache;
    return cache;
}

} // namespace

struct HubFile::Block {
    std::string bytes;

    size_t heapBytes() const { return bytes.capacity(); }
};

HubFile::HubFile(HubClient client, fs::path path, std::string url, int64_t size)
    : ByteSource(size, makeKey("hub file", url)), client_(std::move(client)), path_(std::move(path)),
      url_(std::move(url)) {}

void HubFile::read(int64_t offset, int64_t bytes, void* out) const {
    const int64_t end = ceilDiv(offset + bytes, hubBlockBytes);
    for (int64_t done = 0; done < bytes;) {
        const int64_t index = (offset + done) / hubBlockBytes;
        std::shared_ptr<const Block> block = cached(index);
        block = block ? block : fetchFrom(index, end - index);
        const int64_t within = (offset + done) % hubBlockBytes;
        const int64_t count = std::min(bytes - done, hubBlockBytes - within);
        std::memcpy(static_cast<char*>(out) + done, block->bytes.data() + within, static_cast<size_t>(count));
        done += count;
    }
}

std::shared_ptr<const HubFile::Block> HubFile::cached(int64_t block) const {
    return fetchedBlocks().find<Block>(makeKey("block", identity(), block));
}

std::shared_ptr<const HubFile::Block> HubFile::fetchFrom(int64_t first, int64_t needed) const {
    const std::scoped_lock lock(fetching_);
    if (std::shared_ptr<const Block> fetchedMeanwhile = cached(first)) {
        return fetchedMeanwhile;
    }
    // A reader that has come a long way will probably go as far again.
    int64_t behind = 0;
    while (behind < std::min(first, mostBlocksInRequest) && cached(first - behind - 1)) {
        ++behind;
    }
    const int64_t most = std::min(std::max(needed, behind), mostBlocksInRequest);
    int64_t count = 1;
    while (count < most && !cached(first + count)) {
        ++count;
    }
    const int64_t offset = first * hubBlockBytes;
    const std::string bytes = request(offset, std::min(count * hubBlockBytes, size() - offset));
    std::shared_ptr<const Block> block;
    for (int64_t index = ceilDiv(std::ssize(bytes), hubBlockBytes); index-- > 0;) {
        block = fetchedBlocks().store(makeKey("block", identity(), first + index),
                                      Block{bytes.substr(static_cast<size_t>(index * hubBlockBytes), hubBlockBytes)});
    }
    return block;
}

std::string HubFile::request(int64_t offset, int64_t bytes) const {
    constexpr long partialContent = 206;
    const std::string range = fmt::format("{}-{}", offset, offset + bytes - 1);
    // A signed URL holds for many minutes.
    const auto now = std::chrono::steady_clock::now();
    const bool isFresh = !storageUrl_.empty() && now - redirected_ < std::chrono::minutes(1);
    HttpResponse response = client_.get(path_, {isFresh ? storageUrl_ : url_, {"Range: bytes=" + range}, bytes});
    storageUrl_ = response.redirect;
    redirected_ = isFresh ? redirected_ : now;
    const bool isPart = response.status == partialContent;
    if (!isPart && bytes < size()) {
        throw NetworkFailure(path_, "the server ignores range requests, and sends whole files",
                             "download the model, or set HF_ENDPOINT to a server that takes them");
    }
    if (std::ssize(response.body) != bytes || response.end != HttpResponse::End::Complete ||
        (isPart && response.header("content-range") != fmt::format("bytes {}/{}", range, size()))) {
        throw NetworkFailure(path_, "the server sent other bytes than were asked for",
                             "try again, or download the model");
    }
    return std::move(response.body);
}

} // namespace ws
