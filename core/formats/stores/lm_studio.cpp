#include "formats/stores/lm_studio.h"

#include "base/json.h"
#include "base/paths.h"
#include "base/system.h"
#include "base/text.h"
#include "formats/folder_names.h"
#include "hardware/system_files.h"

namespace ws {
namespace {

fs::path lmStudioFolder() {
    const fs::path user = environmentVariable("HOME");
    const std::string pointer = readSmallFile(user / ".lmstudio-home-pointer");
    const fs::path older = user / ".cache/lm-studio";
    const fs::path home = !pointer.empty()  ? fs::path(pointer.substr(0, pointer.find_first_of("\r\n")))
                          : isFolder(older) ? older
                                            : user / ".lmstudio";
    const SortedJson settings = SortedJson::parse(readSmallFile(home / "settings.json"), nullptr, false);
    const std::string chosen = asText(member(settings, "downloadsFolder"));
    return fs::path(chosen).is_absolute() ? fs::path(chosen) : home / "models";
}

void addDownloads(const fs::path& store, const fs::path& within, int depth, std::vector<LocalModel>& models) {
    constexpr std::string_view storeName = "LM Studio";
    std::error_code unreadable;
    for (const std::string& name : listFolder(store / within, unreadable)) {
        const fs::path path = within / name;
        const std::optional<NumberedName> part = NumberedName::parse(name);
        const bool isGguf = name.ends_with(".gguf") && !contains(name, "mmproj") && (!part || part->number == 1);
        if (isGguf || (isFile(store / path / configFileName) && isFile(store / path / singleWeightsFileName)) ||
            isFile(store / path / shardIndexFileName)) {
            models.push_back({path.string(), store / path, storeName});
        } else if (depth > 1) {
            addDownloads(store, path, depth - 1, models);
        }
    }
}

} // namespace

std::vector<LocalModel> listLmStudioModels() {
    constexpr int deepest = 4;
    std::vector<LocalModel> models;
    addDownloads(lmStudioFolder(), {}, deepest, models);
    std::ranges::sort(models, {}, &LocalModel::name);
    return models;
}

} // namespace ws
