#include "base/hub/hub_client.h"

#include "base/job.h"
#include "base/read_failure.h"
#include "base/text.h"

#include <spdlog/spdlog.h>

namespace ws {
namespace {

enum HttpStatus : uint16_t {
    Redirected = 300,
    Unauthorized = 401,
    Forbidden = 403,
    NotFound = 404,
    TooManyRequests = 429,
    ServerError = 500,
};

/// The scheme, host and port, as written.
std::string_view originOf(std::string_view url) {
    return url.substr(0, url.find_first_of("/?#", url.find("//") + 2));
}

/// The Hub's header reads `"api";r=0;t=55`.
std::optional<int64_t> secondsToWait(const HttpResponse& response) {
    std::string limit = response.header("ratelimit");
    std::erase(limit, ' ');
    constexpr std::string_view spent = ";r=0;t=";
    const size_t at = limit.find(spent);
    const std::string rest = at == std::string::npos ? response.header("retry-after") : limit.substr(at + spent.size());
    return parseSize(rest.substr(0, rest.find_first_of(";,")));
}

void pauseFor(int64_t seconds) {
    const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(seconds);
    while (std::chrono::steady_clock::now() < end) {
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
        if (Job::current() != nullptr) {
            Job::current()->throwIfCancelled();
        }
    }
}

} // namespace

HttpResponse HubClient::follow(const fs::path& subject, HttpRequest request) const {
    constexpr int mostRedirects = 10;
    request.stallSeconds = settings_.stallSeconds;
    for (int redirects = 0; redirects <= mostRedirects; ++redirects) {
        if (endpoint().starts_with("https:") && !request.url.starts_with("https:")) {
            throw NetworkFailure(subject, "the server leads to an address without encryption", "check HF_ENDPOINT");
        }
        HttpRequest own = request;
        if (!settings_.token.empty() && originOf(request.url) == originOf(endpoint())) {
            own.headers.push_back("Authorization: Bearer " + settings_.token);
        }
        HttpResponse response = httpGet(own);
        if (response.redirect.empty()) {
            response.redirect = request.url;
            return response;
        }
        request.url = response.redirect;
    }
    throw NetworkFailure(subject, "the server redirects without end", "check HF_ENDPOINT");
}

HttpResponse HubClient::get(const fs::path& subject, HttpRequest request) const {
    constexpr int mostRetries = 3;
    constexpr int64_t longestWait = 300; // The Hub counts requests over five minutes.
    constexpr int64_t errorPageBytes = 1 << 16;
    if (settings_.isOffline) {
        throw NetworkFailure(subject, "HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE is set", "unset it to reach the Hub");
    }
    request.mostBytes = std::max(request.mostBytes, errorPageBytes);
    for (int retries = 0;; ++retries) {
        HttpResponse response = follow(subject, request);
        if (response.end == HttpResponse::End::Stalled) {
            throw NetworkFailure(subject,
                                 fmt::format("the server stalled for {}", countOf(settings_.stallSeconds, "second")),
                                 "check the network, or raise HF_HUB_DOWNLOAD_TIMEOUT");
        }
        const bool isBroken = response.end == HttpResponse::End::Broken;
        if (!isBroken && response.status < Redirected) {
            return response;
        }
        const bool mayPass = isBroken || response.status == TooManyRequests || response.status >= ServerError;
        const int64_t seconds = secondsToWait(response).value_or(retries);
        if (!mayPass || retries == mostRetries || seconds > longestWait) {
            failAsRefused(subject, response);
        }
        if (response.status == TooManyRequests) {
            spdlog::warn("The Hub limits the rate of requests, so Weightscope waits {}.", countOf(seconds, "second"));
        }
        pauseFor(seconds);
    }
}

void HubClient::failAsRefused(const fs::path& subject, const HttpResponse& response) const {
    const std::string code = response.header("x-error-code");
    const std::string login =
        settings_.token.empty() ? "log in with `hf auth login` or set HF_TOKEN" : "check that your token may read it";
    if (response.end == HttpResponse::End::Broken) {
        throw NetworkFailure(subject, "the connection broke: " + response.failure, "check the network and try again");
    }
    if (code == "GatedRepo") {
        throw NetworkFailure(subject, "the model is gated", "accept its terms on its page, and " + login);
    }
    if (code == "RevisionNotFound") {
        throw NetworkFailure(subject, "the model has no such revision", "check the name after the @");
    }
    if (response.status == Unauthorized || response.status == Forbidden || response.status == NotFound) {
        throw NetworkFailure(subject, "the Hub has no such model, or keeps it private", "check the name, or " + login);
    }
    if (response.status == TooManyRequests) {
        throw NetworkFailure(subject, "the Hub limits the rate of requests", "wait some minutes and try again");
    }
    throw NetworkFailure(subject, fmt::format("the server answered with status {}", response.status),
                         "try again later");
}

} // namespace ws
