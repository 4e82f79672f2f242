#include "model/model.h"

#include "base/text.h"
#include "formats/folder_names.h"
#include "model/packed/encoder.h"

namespace ws {

std::string partName(const std::string& weight, std::string_view part) {
    if (part.starts_with('^')) {
        return siblingOf(weight, fmt::format("_{}_{}", lastPart(weight), part.substr(1)));
    }
    const bool standsBeside = !part.empty() && std::isalpha(static_cast<unsigned char>(part[0])) != 0;
    return standsBeside ? siblingOf(weight, part) : weight + std::string(part);
}

std::string Weight::typeName() const {
    return isQuantized() && !packing ? encoding->type : writtenTypeName();
}

std::string Weight::writtenTypeName() const {
    return packing ? packing->type : std::string(elementType(values->dtype()).name);
}

std::vector<TensorEntry> Weight::writtenEntries() const {
    if (!packing) {
        return {{name, values->dtype(), values->shape()}};
    }
    std::vector<TensorEntry> entries = packing->encoder ? packing->encoder->parts() : std::vector<TensorEntry>();
    for (const StoredTensor& stored : packing->parts) {
        entries.push_back({stored.name, stored.values->dtype(), stored.values->shape()});
    }
    for (TensorEntry& entry : entries) {
        entry.name = partName(name, entry.name);
    }
    return entries;
}

int64_t Weight::storedBytes() const {
    if (!encoding || packing) {
        return writtenBytes();
    }
    int64_t bytes = 0;
    for (const StoredTensor& stored : encoding->parts) {
        bytes = checkedAdd(bytes, stored.values->bytes());
    }
    return bytes;
}

int64_t Weight::writtenBytes() const {
    if (!packing) {
        return values->bytes();
    }
    int64_t bytes = 0;
    for (const TensorEntry& entry : writtenEntries()) {
        bytes = checkedAdd(bytes, entry.bytes());
    }
    return bytes;
}

bool isEdited(const Weight& weight, const Weight& opened) {
    return weight.values->key() != opened.values->key() && weight.values->key() != weight.translatedKey;
}

const Weight* Model::find(std::string_view name) const {
    const auto found =
        std::ranges::find_if(weights, [&](const Weight& weight) { return weight.name == name && !weight.isDropped; });
    return found == weights.end() ? nullptr : &*found;
}

const Weight& Model::require(const std::string& name) const {
    if (const Weight* weight = find(name)) {
        return *weight;
    }
    std::vector<std::string> similar;
    for (const Weight& weight : weights) {
        if (contains(weight.name, name) || name.ends_with(weight.name)) {
            similar.push_back(weight.name);
        }
    }
    failAt(container.path, "it has no tensor '{}'; {}.", name,
           similar.empty() ? "`weightscope inspect` lists the names" : "try " + listSome(similar));
}

void Model::requireUnchanged() const {
    for (const InputFilePtr& file : container.weightFiles) {
        file->requireUnchanged();
    }
}

bool Model::hasConfig() const {
    return container.sideFiles.contains(configFileName);
}

} // namespace ws
