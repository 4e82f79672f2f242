#include "export/gguf_file.h"

#include "compute/ggml_types.h"
#include "formats/gguf/reader.h"
#include "formats/gguf/writer.h"

#include <unordered_map>

namespace ws {
namespace {

uint32_t typeIdOf(const Weight& weight) {
    if (weight.packing) {
        if (const GgmlType* type = findGgmlType(weight.packing->type)) {
            return type->id;
        }
    }
    constexpr uint32_t ids = 64;
    for (uint32_t id = 0; id < ids && !weight.packing; ++id) {
        if (const GgmlType* type = findGgmlType(id); type != nullptr && type->plain == weight.values->dtype()) {
            return id;
        }
    }
    fail("GGUF has no type for '{}', which is {}; cast it, or drop it.", weight.name, weight.writtenTypeName());
}

/// A GGUF source's own order, and otherwise llama.cpp's.
std::vector<size_t> weightsInOrder(const Model& model) {
    std::unordered_map<std::string, size_t> listed;
    for (std::string& name : ggufTensorOrder(model.container)) {
        listed.emplace(std::move(name), listed.size());
    }
    std::vector<size_t> order;
    for (size_t index = 0; index < model.weights.size(); ++index) {
        if (!model.weights[index].isDropped) {
            order.push_back(index);
        }
    }
    std::ranges::sort(order, {}, [&](size_t index) {
        const Weight& weight = model.weights[index];
        const auto found = listed.find(weight.id);
        return std::pair(found != listed.end() ? found->second : SIZE_MAX, ggufRankOf(weight.name));
    });
    return order;
}

} // namespace

void layOutGgufFile(ExportPlan& plan) {
    const Model& model = plan.edited.model;
    const std::vector<size_t> order = weightsInOrder(model);
    std::vector<GgufTensor> tensors;
    for (const size_t index : order) {
        const Weight& weight = model.weights[index];
        tensors.push_back({weight.name, weight.values->shape(), typeIdOf(weight), weight.writtenBytes()});
    }
    GgufLayout layout = layOutGguf(model.container, tensors);
    for (size_t position = 0; position < order.size(); ++position) {
        plan.placements[order[position]].offsets = {layout.offsets[position]};
    }
    plan.files.push_back({"model.gguf", std::move(layout.header), layout.fileBytes});
}

} // namespace ws
