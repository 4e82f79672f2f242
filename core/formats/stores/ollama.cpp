#include "formats/stores/ollama.h"

#include "base/hub/repository.h"
#include "base/paths.h"
#include "base/system.h"
#include "formats/format.h"

namespace ws {
namespace {

constexpr int manifestDepth = 4;

void addManifests(const fs::path& folder, int depth, std::vector<LocalModel>& models) {
    std::error_code unreadable;
    for (const std::string& name : listFolder(folder, unreadable)) {
        if (const fs::path path = folder / name; depth > 1) {
            addManifests(path, depth - 1, models);
        } else if (!name.starts_with('.') && isFile(path)) {
            models.push_back({ollamaNameOf(path), path, ollamaStore});
        }
    }
}

fs::path blobOf(const fs::path& manifest, std::string digest) {
    constexpr std::string_view prefix = "sha256:";
    if (!digest.starts_with(prefix) ||
        digest.find_first_not_of("0123456789abcdef", prefix.size()) != std::string::npos) {
        failDamaged(manifest, "a layer's digest is no SHA-256");
    }
    digest[prefix.size() - 1] = '-';
    for (fs::path store = fs::absolute(manifest).lexically_normal(); store.has_relative_path();) {
        store = store.parent_path();
        if (fs::path blob = store / "blobs" / digest; isFile(blob)) {
            return blob;
        }
    }
    failAt(manifest, "no blobs folder above it holds its weights, {}; pull the model again.", digest);
}

} // namespace

std::vector<LocalModel> listOllamaModels() {
    const std::string chosen = environmentVariable("OLLAMA_MODELS");
    // The last two are those of the system's service.
    const std::vector<fs::path> usual{fs::path(environmentVariable("HOME")) / ".ollama/models",
                                      "/usr/share/ollama/.ollama/models", "/var/lib/ollama/models"};
    std::vector<LocalModel> models;
    for (const fs::path& store : chosen.empty() ? usual : std::vector<fs::path>{chosen}) {
        addManifests(store / "manifests", manifestDepth, models);
    }
    std::ranges::stable_sort(models, {}, &LocalModel::name);
    return models;
}

std::string ollamaNameOf(const fs::path& manifest) {
    const std::vector<std::string> parts(manifest.begin(), manifest.end());
    if (std::ssize(parts) <= manifestDepth || parts.end()[-manifestDepth - 1] != "manifests") {
        return "";
    }
    const std::string& host = parts.end()[-4];
    const std::string& owner = parts.end()[-3];
    const std::string prefix = owner == "library"         ? ""
                               : contains(host, "ollama") ? owner + "/"
                                                          : host + "/" + owner + "/";
    return prefix + parts.end()[-2] + ":" + parts.back();
}

bool isOllamaName(const std::string& typed, const std::string& name) {
    return isOneOf(lowerCase(name), {lowerCase(typed), lowerCase(typed) + ":latest"});
}

bool isOllamaManifest(const fs::path& path) {
    if (isHubAddress(path) || !isFile(path)) {
        return false;
    }
    const std::string start = startOf(InputFile(path));
    return !contains(start, {"\0", 1}) && contains(start, "\"schemaVersion\"") && contains(start, "application/vnd.");
}

fs::path weightsOfManifest(const fs::path& manifest, Container& container) {
    const SortedJson document = parseJsonObject<SortedJson>(readTextFile(manifest), manifest);
    std::vector<fs::path> weights;
    for (const SortedJson& layer : document.value("layers", SortedJson())) {
        const std::string type = asText(member(layer, "mediaType"));
        const std::string_view kind = type.starts_with("application/vnd.ollama.image.") ? lastPart(type) : "";
        if (kind == "model") {
            weights.push_back(blobOf(manifest, asText(member(layer, "digest"))));
        } else if (kind == "projector" || kind == "adapter") {
            container.warnings.push_back(
                fmt::format("Ollama also loads its {}, which is not counted or applied here: {}.", kind,
                            blobOf(manifest, asText(member(layer, "digest"))).string()));
        }
    }
    if (weights.size() != 1) {
        failAt(manifest,
               "it names {} of weights and not one, as do models that run in the cloud or keep each tensor "
               "apart; open a model that Ollama keeps as one GGUF.",
               countOf(std::ssize(weights), "file"));
    }
    return weights.front();
}

} // namespace ws
