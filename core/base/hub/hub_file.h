#pragma once

#include "base/hub/hub_client.h"

#include <mutex>

namespace ws {

/// A file at one commit, read by range requests. What was fetched stays for a while, in a cache that all files share.
class HubFile final : public ByteSource {
public:
    HubFile(HubClient client, fs::path path, std::string url, int64_t size);

    void read(int64_t offset, int64_t bytes, void* out) const override;
    void requireUnchanged() const override {}

private:
    struct Block;

    std::shared_ptr<const Block> cached(int64_t block) const;
    std::shared_ptr<const Block> fetchFrom(int64_t first, int64_t needed) const;
    std::string request(int64_t offset, int64_t bytes) const;

    HubClient client_;
    fs::path path_;
    std::string url_;
    mutable std::mutex fetching_;
    /// Where the Hub last redirected to. Asking there again does not count against its limit on requests.
    mutable std::string storageUrl_;
    mutable std::chrono::steady_clock::time_point redirected_{};
};

} // namespace ws
