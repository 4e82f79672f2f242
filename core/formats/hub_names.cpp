#include "formats/hub_names.h"

#include "formats/hub_cache.h"

namespace ws {

std::string withHubName(const std::string& message) {
    const size_t end = message.find(": ");
    const std::filesystem::path start = message.substr(0, end);
    const bool isSnapshot = start.is_absolute() && start.parent_path().filename() == "snapshots" &&
                            start.parent_path().parent_path().filename().string().starts_with("models--");
    return end != std::string::npos && isSnapshot ? modelTitle(start) + message.substr(end) : message;
}

} // namespace ws
