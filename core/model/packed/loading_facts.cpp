#include "model/packed/loading_facts.h"

#include "model/config.h"
#include "model/parts.h"

namespace ws {
namespace {

void addNestedFamilies(const Json& config, std::vector<const Family*>& families) {
    for (const Json& value : config) {
        if (value.is_object()) {
            families.push_back(&familyOf(asText(member(value, "model_type"))));
            addNestedFamilies(value, families);
        }
    }
}

} // namespace

LoadingFacts::LoadingFacts(const Model& model) : main_{&familyOf(model.modelType)} {
    const Json config = readConfig(model);
    if (const std::optional<Architecture> architecture = Architecture::of(config)) {
        main_.push_back(&architecture->family());
    } else {
        main_.push_back(&familyOf(asText(member(textConfig(config), "model_type"))));
    }
    all_ = main_;
    addNestedFamilies(config, all_);
    std::erase(all_, &familyOf(""));
}

const Json& LoadingFacts::operator[](const std::string& key) const {
    const Json& own = main_.front()->fact("/loading/" + key);
    return own.is_null() ? main_.back()->fact("/loading/" + key) : own;
}

bool LoadingFacts::renames(const std::string& module) const {
    return std::ranges::any_of(all_, [&](const Family* family) { return family->loading.renames(module); });
}

bool LoadingFacts::neverQuantizes(const std::string& module) const {
    return std::ranges::any_of(all_, [&](const Family* family) { return family->loading.neverQuantizes(module); });
}

} // namespace ws
