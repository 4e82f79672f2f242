#include "architecture/descriptions.h"
#include "architecture/timm_families.h"
#include "base/text.h"

#include <mutex>

namespace ws {
namespace {

constexpr std::string_view familiesFolder = "families/";

const DescriptionFile* findDescription(std::string_view name) {
    const std::span<const DescriptionFile> files = descriptionFiles();
    const auto found = std::ranges::find(files, name, &DescriptionFile::name);
    return found != files.end() ? &*found : nullptr;
}

Json parseDescription(const DescriptionFile& file) {
    return Json::parse(file.text, nullptr, true, true);
}

/// Applies a file as a JSON merge patch, after those that it extends.
void applyDescription(const DescriptionFile& file, Json& description) {
    const Json own = parseDescription(file);
    for (const Json& parent : own.value("extends", Json::array())) {
        const std::string name = parent.get<std::string>();
        const DescriptionFile* found = findDescription(contains(name, "/") ? name : std::string(familiesFolder) + name);
        if (found == nullptr) {
            throw std::logic_error(fmt::format("{} extends {}, which does not exist.", file.name, name));
        }
        applyDescription(*found, description);
    }
    // Having another family's tensors says nothing of what other programs make of this one.
    for (const char* key : {"class", "engine", "gguf", "heads_divide_hidden", "lora_targets", "mlx", "tokenizer"}) {
        description.erase(key);
    }
    description.merge_patch(own);
}

} // namespace

const Family& familyOf(std::string_view modelType) {
    static const Family unknown;
    static std::mutex mutex;
    static std::map<std::string_view, Family> families;
    const DescriptionFile* file = findDescription(std::string(familiesFolder).append(modelType));
    if (file == nullptr) {
        return unknown;
    }
    const std::scoped_lock lock(mutex);
    auto found = families.find(file->name);
    if (found == families.end()) {
        Json description = Json::object();
        applyDescription(*file, description);
        found = families.try_emplace(file->name, std::string(modelType), std::move(description)).first;
    }
    return found->second;
}

std::vector<const Family*> allFamilies() {
    std::vector<const Family*> families;
    for (const DescriptionFile& file : descriptionFiles()) {
        if (file.name.starts_with(familiesFolder)) {
            families.push_back(&familyOf(file.name.substr(familiesFolder.size())));
        }
    }
    return families;
}

const std::vector<Family>& timmFamilies() {
    static const std::vector<Family> families = [] {
        std::vector<Family> found;
        for (const DescriptionFile& file : descriptionFiles()) {
            if (file.name.starts_with("timm/")) {
                found.emplace_back(std::string(file.name), parseDescription(file));
            }
        }
        return found;
    }();
    return families;
}

std::string familiesWith(const std::string& path) {
    std::vector<std::string> types;
    for (const Family* family : allFamilies()) {
        if (!family->fact(path).is_null()) {
            types.push_back(family->modelType);
        }
    }
    return join(types, ", ");
}

const Family& familyOfGguf(std::string_view architecture) {
    const auto isItsFamily = [&](const Family& family) {
        return asText(&family.fact("/gguf/architecture")) == architecture && !isTrue(&family.fact("/gguf/borrowed"));
    };
    // Only files that hold the name are parsed, since this is on the way to opening every GGUF.
    const std::string stated = fmt::format(R"("architecture": "{}")", architecture);
    for (const DescriptionFile& file : descriptionFiles()) {
        if (contains(file.text, stated)) {
            if (const Family& family = familyOf(file.name.substr(familiesFolder.size())); isItsFamily(family)) {
                return family;
            }
        }
    }
    return familyOf("");
}

} // namespace ws
