#pragma once

#include "base/hub/http.h"
#include "base/hub/hub_settings.h"

namespace ws {

/// Requests to the Hub, with its redirects, retries and errors. Errors name `subject`, and never a URL, which may be
/// signed.
class HubClient {
public:
    const std::string& endpoint() const { return settings_.endpoint; }

    /// A successful response, which may be too long. Its `redirect` is the URL that answered.
    HttpResponse get(const fs::path& subject, HttpRequest request) const;

private:
    HttpResponse follow(const fs::path& subject, HttpRequest request) const;
    [[noreturn]] void failAsRefused(const fs::path& subject, const HttpResponse& response) const;

    HubSettings settings_ = HubSettings::read();
};

} // namespace ws
