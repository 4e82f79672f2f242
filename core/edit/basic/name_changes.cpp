#include "edit/basic/name_changes.h"

namespace ws {
namespace {

/// Of the names that were tied to a dropped weight, the first takes its place.
void passOwnershipOn(Model& model, const std::vector<size_t>& gone) {
    std::map<std::string_view, std::string> heirs;
    for (const size_t index : gone) {
        heirs.emplace(model.weights[index].id, "");
    }
    for (Weight& weight : model.weights) {
        if (const auto heir = heirs.find(weight.tiedTo); heir != heirs.end() && !weight.isDropped) {
            weight.tiedTo = heir->second;
            heir->second = heir->second.empty() ? weight.id : heir->second;
        }
    }
}

std::vector<std::string> numbersIn(const std::string& name) {
    std::vector<std::string> parts = split(name, '.');
    std::erase_if(parts, [](const std::string& part) { return !parseSize(part); });
    return parts;
}

} // namespace

void NameChanges::drop(Model& model, const std::vector<size_t>& indices) {
    for (const size_t index : indices) {
        Weight& weight = model.weights[index];
        if (auto former = formerNames.extract(index)) {
            weight.name = std::move(former.mapped());
        }
        weight.isDropped = true;
        weight.role = Role::Buffer;
        weight.tiedTo.clear();
        weight.packing = nullptr;
        weight.encoding = nullptr;
        dropped.insert(index);
    }
    passOwnershipOn(model, indices);
}

void NameChanges::rename(Model& model, size_t index, std::string name) {
    Weight& weight = model.weights[index];
    if (formerNames.emplace(index, weight.name).first->second == name) {
        formerNames.erase(index);
    }
    weight.name = std::move(name);
}

bool isRenumbered(const Weight& weight) {
    return weight.id != weight.name && numbersIn(weight.id) != numbersIn(weight.name);
}

} // namespace ws
