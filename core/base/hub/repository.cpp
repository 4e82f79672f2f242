#include "base/hub/repository.h"

#include "base/error.h"
#include "base/hub/hub_file.h"
#include "base/job.h"
#include "base/json.h"
#include "base/limits.h"
#include "base/read_failure.h"
#include "base/text.h"

#include <future>
#include <set>

namespace ws {
namespace {

struct HubAddress {
    std::string repository; ///< "org/name"
    std::string revision;
    std::string inner; ///< Empty for the repository itself

    static std::optional<HubAddress> of(const fs::path& path) {
        std::vector<std::string> parts = split(path.native().substr(std::string_view("hf://").size()), '/');
        std::erase_if(parts, [](const std::string& part) { return part.empty() || part == "."; });
        if (parts.size() < 2 || std::ranges::count(parts, "..") > 0) {
            return std::nullopt;
        }
        const size_t at = parts[1].find('@');
        std::string revision = at == std::string::npos ? "main" : urlDecoded(parts[1].substr(at + 1));
        // These are written with their slashes, as in "@refs/pr/7".
        const bool isReference = revision == "refs" && parts.size() > 3 && isOneOf(parts[2], {"pr", "convert"});
        revision += isReference ? "/" + parts[2] + "/" + parts[3] : "";
        return HubAddress{parts[0] + "/" + parts[1].substr(0, at), revision,
                          join({parts.begin() + (isReference ? 4 : 2), parts.end()}, "/")};
    }
};

std::string encodedPath(const std::string& path) {
    std::vector<std::string> parts = split(path, '/');
    std::ranges::transform(parts, parts.begin(), urlEncoded);
    return join(parts, "/");
}

/// From a header such as `<https://...>; rel="next"`. Empty on the last page.
std::string nextPageOf(const HttpResponse& response) {
    const std::string links = response.header("link");
    const size_t next = links.find("rel=\"next\"");
    const size_t start = next == std::string::npos ? next : links.rfind('<', next);
    return start == std::string::npos ? "" : links.substr(start + 1, links.find('>', start) - start - 1);
}

class Repository {
public:
    Repository(HubClient client, const HubAddress& address)
        : client_(std::move(client)), path_("hf://" + address.repository), name_(encodedPath(address.repository)) {
        const std::string api = fmt::format("{}/api/models/{}", client_.endpoint(), name_);
        commit_ = urlEncoded(asText(member(jsonAt(api + "/revision/" + urlEncoded(address.revision)).first, "sha")));
        if (commit_.empty()) {
            failAsNoHub();
        }
        std::string page = fmt::format("{}/tree/{}?recursive=true&expand=false", api, commit_);
        for (int64_t pages = 0; !page.empty(); ++pages) {
            if (pages == limits::hubPages) {
                failAt(path_, "its listing passes the limit of {} pages; download the model.", limits::hubPages);
            }
            const auto [entries, next] = jsonAt(page);
            std::ranges::for_each(entries, std::bind_front(&Repository::add, this));
            page = next;
        }
    }

    fs::file_type typeOf(const std::string& inner) const {
        return sizes_.contains(inner)     ? fs::file_type::regular
               : folders_.contains(inner) ? fs::file_type::directory
                                          : fs::file_type::not_found;
    }

    std::vector<std::string> namesIn(const std::string& inner) const {
        const auto found = folders_.find(inner);
        return found == folders_.end() ? std::vector<std::string>()
                                       : std::vector(found->second.begin(), found->second.end());
    }

    std::unique_ptr<const ByteSource> open(const fs::path& path, const std::string& inner) const {
        if (!sizes_.contains(inner)) {
            failAt(path, "the model has no such file; check the name.");
        }
        return std::make_unique<HubFile>(
            client_, path, fmt::format("{}/{}/resolve/{}/{}", client_.endpoint(), name_, commit_, encodedPath(inner)),
            sizes_.at(inner));
    }

private:
    [[noreturn]] void failAsNoHub() const {
        throw NetworkFailure(path_, "the server does not answer as the Hub does", "check HF_ENDPOINT");
    }

    /// With the next page's URL.
    std::pair<SortedJson, std::string> jsonAt(const std::string& url) const {
        const HttpResponse response = client_.get(path_, {url, {}, limits::hubPageBytes});
        SortedJson document = SortedJson::parse(response.body, nullptr, false);
        if (!document.is_structured()) {
            failAsNoHub();
        }
        return {std::move(document), nextPageOf(response)};
    }

    void add(const SortedJson& entry) {
        const std::string path = asText(member(entry, "path"));
        const std::optional<int64_t> size = asSize(member(entry, "size"));
        const std::vector<std::string> parts = split(path, '/');
        const bool isPlain = path.size() <= limits::hubPathBytes && path.find('\0') == std::string::npos &&
                             std::ranges::none_of(parts, [](auto& part) { return isOneOf(part, {"", ".", ".."}); });
        if (asText(member(entry, "type")) != "file" || !size || !isPlain) {
            return;
        }
        sizes_[path] = *size;
        for (std::string folder; const std::string& part : parts) {
            folders_[folder].insert(part);
            folder += (folder.empty() ? "" : "/") + part;
        }
    }

    HubClient client_;
    fs::path path_;
    std::string name_; ///< As in a URL, and so is the commit
    std::string commit_;
    std::map<std::string, int64_t> sizes_;
    std::map<std::string, std::set<std::string>> folders_{{"", {}}};
};

const Repository& repositoryAt(const HubAddress& address) {
    static std::mutex mutex;
    static std::map<std::array<std::string, 3>, Repository> listed;
    HubClient client;
    const std::array key{client.endpoint(), address.repository, address.revision};
    std::unique_lock lock(mutex);
    if (const auto found = listed.find(key); found != listed.end()) {
        return found->second;
    }
    // A slow server must not hold up another model.
    lock.unlock();
    Repository repository(std::move(client), address);
    lock.lock();
    return listed.try_emplace(key, std::move(repository)).first->second;
}

HubAddress requiredAddress(const fs::path& path) {
    std::optional<HubAddress> address = HubAddress::of(path);
    if (!address) {
        failAt(path, "it names no model; write hf://ORG/NAME, and perhaps @REVISION and /FILE after it.");
    }
    return *std::move(address);
}

} // namespace

fs::file_type hubFileType(const fs::path& path) {
    const std::optional<HubAddress> address = HubAddress::of(path);
    return address ? repositoryAt(*address).typeOf(address->inner) : fs::file_type::not_found;
}

std::vector<std::string> hubFolderNames(const fs::path& folder) {
    const std::optional<HubAddress> address = HubAddress::of(folder);
    return address ? repositoryAt(*address).namesIn(address->inner) : std::vector<std::string>();
}

std::unique_ptr<const ByteSource> openHubFile(const fs::path& path) {
    const HubAddress address = requiredAddress(path);
    return repositoryAt(address).open(path, address.inner);
}

void prefetchHeaders(const std::vector<fs::path>& paths) {
    constexpr size_t mostAtOnce = 8;
    std::vector<std::future<void>> lanes;
    for (size_t lane = 0; lane < std::min(mostAtOnce, paths.size()) && isHubAddress(paths.front()); ++lane) {
        lanes.push_back(std::async(std::launch::async, [&paths, lane, job = Job::current()] {
            constexpr int64_t usualHeaderBytes = 128 << 10;
            const Job::Scope scope(job);
            for (size_t index = lane; index < paths.size(); index += mostAtOnce) {
                if (hubFileType(paths[index]) == fs::file_type::regular) {
                    const InputFile file(paths[index]);
                    file.readString(0, std::min(file.size(), usualHeaderBytes));
                }
            }
        }));
    }
    std::ranges::for_each(lanes, &std::future<void>::get);
}

} // namespace ws
