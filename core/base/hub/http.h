#pragma once

// One GET request through libcurl. The library is loaded on first use, since it would double the program's start.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace ws {

struct HttpRequest {
    std::string url;
    std::vector<std::string> headers{};
    int64_t mostBytes = 0; ///< A longer body ends the transfer
    int64_t stallSeconds = 0;
};

struct HttpResponse {
    enum class End : uint8_t { Complete, TooLong, Stalled, Broken };

    End end = End::Complete;
    std::string failure{}; ///< libcurl's words for a broken transfer
    long status = 0;
    std::map<std::string, std::string> headers{}; ///< By their names in lower case
    std::string body{};
    std::string redirect{}; ///< The whole URL of a redirect, which is not followed

    /// Empty if it is absent.
    std::string header(const std::string& name) const;
};

/// Throws Cancelled if the thread's job is cancelled meanwhile.
HttpResponse httpGet(const HttpRequest& request);

/// For one segment of a URL's path.
std::string urlEncoded(const std::string& text);
std::string urlDecoded(const std::string& text);

} // namespace ws
