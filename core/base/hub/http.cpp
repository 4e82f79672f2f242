#include "base/hub/http.h"

#include "base/error.h"
#include "base/job.h"
#include "base/system.h"
#include "base/text.h"

#include <curl/curl.h>

namespace ws {
namespace {

template <typename Function>
Function* curlFunction(const char* name) {
    static const SharedLibrary library = [] {
        SharedLibrary loaded("libcurl.so.4");
        if (!loaded || loaded.function<decltype(curl_global_init)>("curl_global_init")(CURL_GLOBAL_DEFAULT) != 0) {
            fail("The Hub is reached through libcurl, which did not load ({}); install libcurl4.", loaded.failure());
        }
        return loaded;
    }();
    return library.function<Function>(name);
}

#define WS_CURL(name) curlFunction<decltype(curl_##name)>("curl_" #name)

struct Transfer {
    const HttpRequest& request;
    HttpResponse response{};
    std::chrono::steady_clock::time_point lastByte = std::chrono::steady_clock::now();
};

size_t takeBody(char* data, size_t /*one*/, size_t bytes, void* context) {
    auto& transfer = *static_cast<Transfer*>(context);
    transfer.lastByte = std::chrono::steady_clock::now();
    if (static_cast<int64_t>(transfer.response.body.size() + bytes) > transfer.request.mostBytes) {
        transfer.response.end = HttpResponse::End::TooLong;
        return 0;
    }
    transfer.response.body.append(data, bytes);
    return bytes;
}

size_t takeHeader(char* data, size_t /*one*/, size_t bytes, void* context) {
    constexpr size_t mostHeaders = 200;
    auto& headers = static_cast<Transfer*>(context)->response.headers;
    const std::string_view line(data, bytes);
    const size_t colon = line.find(':');
    if (colon != std::string_view::npos && headers.size() < mostHeaders) {
        const std::string_view value = line.substr(std::min(line.find_first_not_of(' ', colon + 1), bytes));
        headers[lowerCase(line.substr(0, colon))] = value.substr(0, value.find_first_of("\r\n"));
    }
    return bytes;
}

int checkProgress(void* context, curl_off_t /*toReceive*/, curl_off_t /*received*/, curl_off_t /*toSend*/,
                  curl_off_t /*sent*/) {
    auto& transfer = *static_cast<Transfer*>(context);
    if (std::chrono::steady_clock::now() - transfer.lastByte > std::chrono::seconds(transfer.request.stallSeconds)) {
        transfer.response.end = HttpResponse::End::Stalled;
        return 1;
    }
    return Job::current() != nullptr && Job::current()->isCancelled() ? 1 : 0;
}

std::string takenFromCurl(char* text) {
    const std::unique_ptr<char, decltype(&curl_free)> owned(text, WS_CURL(free));
    return owned ? owned.get() : "";
}

} // namespace

std::string HttpResponse::header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : found->second;
}

HttpResponse httpGet(const HttpRequest& request) {
    // A handle keeps its connections open.
    thread_local const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(WS_CURL(easy_init)(),
                                                                                  WS_CURL(easy_cleanup));
    std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(nullptr, WS_CURL(slist_free_all));
    for (const std::string& header : request.headers) {
        headers.reset(WS_CURL(slist_append)(headers.release(), header.c_str()));
    }
    Transfer transfer{request};
    const auto set = [](CURLoption option, auto value) { WS_CURL(easy_setopt)(handle.get(), option, value); };
    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_HTTPHEADER, headers.get());
    set(CURLOPT_USERAGENT, "weightscope");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_NOPROGRESS, 0L);
    set(CURLOPT_WRITEFUNCTION, takeBody);
    set(CURLOPT_HEADERFUNCTION, takeHeader);
    set(CURLOPT_XFERINFOFUNCTION, checkProgress);
    for (const CURLoption option : {CURLOPT_WRITEDATA, CURLOPT_HEADERDATA, CURLOPT_XFERINFODATA}) {
        set(option, &transfer);
    }
    if (const std::string authorities = environmentVariable("SSL_CERT_FILE"); !authorities.empty()) {
        set(CURLOPT_CAINFO, authorities.c_str());
    }
    const CURLcode code = WS_CURL(easy_perform)(handle.get());
    if (Job::current() != nullptr) {
        Job::current()->throwIfCancelled();
    }
    HttpResponse& response = transfer.response;
    const char* redirect = nullptr;
    WS_CURL(easy_getinfo)(handle.get(), CURLINFO_RESPONSE_CODE, &response.status);
    WS_CURL(easy_getinfo)(handle.get(), CURLINFO_REDIRECT_URL, &redirect);
    response.redirect = redirect != nullptr ? redirect : "";
    if (code != CURLE_OK && response.end == HttpResponse::End::Complete) {
        response.end = HttpResponse::End::Broken;
        response.failure = WS_CURL(easy_strerror)(code);
    }
    return std::move(response);
}

std::string urlEncoded(const std::string& text) {
    return takenFromCurl(WS_CURL(easy_escape)(nullptr, text.c_str(), 0));
}

std::string urlDecoded(const std::string& text) {
    return takenFromCurl(WS_CURL(easy_unescape)(nullptr, text.c_str(), 0, nullptr));
}

#undef WS_CURL

} // namespace ws
