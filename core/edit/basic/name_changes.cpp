#include "edit/basic/name_changes.h"

namespace ws {
namespace {

void passOwnershipOn(Model& model, const std::string& owner) {
    std::string heir;
    for (Weight& weight : model.weights) {
        if (weight.tiedTo == owner && !weight.isDropped) {
            weight.tiedTo = heir;
            heir = heir.empty() ? weight.id : heir;
        }
    }
}

std::vector<std::string> numbersIn(const std::string& name) {
    std::vector<std::string> parts = split(name, '.');
    std::erase_if(parts, [](const std::string& part) { return !parseSize(part); });
    return parts;
}

} // namespace

void NameChanges::drop(Model& model, size_t index) {
    Weight& weight = model.weights[index];
    if (weight.tiedTo.empty()) {
        passOwnershipOn(model, weight.id);
    }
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
