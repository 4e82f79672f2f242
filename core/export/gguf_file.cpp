#include "export/gguf_file.h"

#include "compute/ggml_types.h"
#include "formats/gguf/original_shapes.h"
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

/// The shape that ggml can hold: blocks keep the rows that they were made for, and there are at most four dimensions.
Shape headerShapeOf(const Weight& weight) {
    constexpr size_t mostDimensions = 4;
    const GgmlType* type = weight.packing && !weight.packing->encoder ? findGgmlType(weight.packing->type) : nullptr;
    Shape shape = type != nullptr ? weight.packing->parts.front().values->shape() : weight.values->shape();
    if (type != nullptr) {
        shape.back() = shape.back() / type->codec.bytes * type->codec.elements;
    }
    return shape.size() > mostDimensions ? Shape{elementCount({shape.begin(), shape.end() - 1}), shape.back()} : shape;
}

/// Keeps the keys of real shapes in step with the tensors' names and shapes.
void recordOriginalShapes(Model& model) {
    std::vector<Property>& properties = model.container.properties;
    std::map<std::string, std::vector<int32_t>> wanted;
    for (const Weight& weight : model.weights) {
        if (const Shape& shape = weight.values->shape(); !weight.isDropped && shape != headerShapeOf(weight)) {
            wanted[originalShapeKey(weight.name)].assign(shape.begin(), shape.end());
        }
    }
    std::erase_if(properties, [&, prefix = originalShapeKey("")](const Property& property) {
        return property.key.starts_with(prefix) && !wanted.contains(property.key);
    });
    for (const auto& [key, shape] : wanted) {
        GgufKeys(properties).setArray(key, shape);
    }
}

} // namespace

void layOutGgufFile(ExportPlan& plan) {
    recordOriginalShapes(plan.edited.model);
    const Model& model = plan.edited.model;
    const std::vector<size_t> order = weightsInOrder(model);
    std::vector<GgufTensor> tensors;
    for (const size_t index : order) {
        const Weight& weight = model.weights[index];
        tensors.push_back({weight.name, headerShapeOf(weight), typeIdOf(weight), weight.writtenBytes()});
    }
    GgufLayout layout = layOutGguf(model.container, tensors);
    for (size_t position = 0; position < order.size(); ++position) {
        plan.placements[order[position]].offsets = {layout.offsets[position]};
    }
    plan.files.push_back({"model.gguf", std::move(layout.header), layout.fileBytes});
}

} // namespace ws
