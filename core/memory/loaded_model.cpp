#include "memory/loaded_model.h"

#include "formats/gguf/reader.h"
#include "model/config.h"
#include "model/counts.h"
#include "model/translation/tensor_table.h"

#include <set>
#include <unordered_map>

namespace ws {
namespace {

void giveTransformersNames(const Model& model, std::vector<LoadedParameter>& parameters) {
    if (!model.translation && ggufArchitectureOf(model).empty()) {
        return;
    }
    const Naming naming = ggufArchitectureOf(model).empty() ? Naming::Meta : Naming::Gguf;
    // A GGUF that is no plain decoder keeps its own names throughout, so that its layers stay one stack.
    std::vector<std::string> names;
    names.reserve(parameters.size());
    for (const LoadedParameter& parameter : parameters) {
        names.push_back(transformersNameOf(model.modelType, parameter.name, naming));
        if (names.back().empty()) {
            return;
        }
    }
    for (size_t index = 0; index < names.size(); ++index) {
        parameters[index].name = std::move(names[index]);
    }
}

bool hasLanguageHead(const Model& model) {
    const Json config = readConfig(model);
    const std::string name = modelClass(config);
    return !ggufArchitectureOf(model).empty() || isCausalLanguageModel(config) || name.ends_with("ForMaskedLM") ||
           name.ends_with("ForConditionalGeneration");
}

/// Marks the language head, and adds it where the file leaves it to its tie.
void findLanguageHead(const Model& model, std::vector<LoadedParameter>& parameters) {
    const auto embedding = std::ranges::find_if(parameters, [](const LoadedParameter& parameter) {
        return parameter.shape.size() == 2 && parameter.part.is(Block::Embedding, Slot::Tokens) &&
               parameter.part.component == Component::Main;
    });
    const bool hasEmbedding = embedding != parameters.end();
    bool isStored = false;
    for (LoadedParameter& parameter : parameters) {
        parameter.isLanguageHead =
            isLanguageHeadName(parameter.name) ||
            (parameter.role == Role::Head && hasEmbedding && parameter.shape == embedding->shape);
        isStored = isStored || (parameter.isLanguageHead && parameter.shape.size() == 2);
    }
    if (isStored || !hasEmbedding || !hasLanguageHead(model)) {
        return;
    }
    LoadedParameter head = *embedding;
    head.name = fmt::format("{}.weight", model.family != nullptr ? model.family->headModule : "lm_head");
    head.role = Role::Head;
    head.part = {Block::Head, Slot::Logits};
    head.isLanguageHead = true;
    // transformers makes a new head where the config unties it and the file has none.
    if (ggufArchitectureOf(model).empty() && !configTiesHead(model).value_or(true)) {
        head.owner = parameters.size();
    }
    parameters.push_back(std::move(head));
}

void findLayers(LoadedModel& loaded) {
    std::map<std::string, std::set<int64_t>> numbers;
    for (LoadedParameter& parameter : loaded.parameters) {
        const std::vector<std::string> parts = split(parameter.name, '.');
        const auto number =
            std::ranges::find_if(parts, [](const std::string& part) { return parseSize(part).has_value(); });
        if (number != parts.end() && parameter.part.component == Component::Main) {
            parameter.stack = join({parts.begin(), number}, ".");
            parameter.layer = parseSize(*number);
            numbers[parameter.stack].insert(parameter.layer.value_or(0));
        }
    }
    // A lone numbered module, such as "classifier.1", is no stack beside a real one.
    const auto isLone = [](const auto& stack) { return stack.second.size() == 1 && !contains(stack.first, "coder."); };
    if (!std::ranges::all_of(numbers, isLone)) {
        std::erase_if(numbers, isLone);
    }
    for (const auto& [stack, layers] : numbers) {
        loaded.stacks.emplace(stack, std::ssize(layers));
    }
    for (LoadedParameter& parameter : loaded.parameters) {
        if (!loaded.stacks.contains(parameter.stack)) {
            parameter.layer.reset();
        }
    }
}

LoadedParameter parameterOf(const Model& model, const Weight& weight, int64_t bytes) {
    LoadedParameter parameter{weight.name, weight.role, weight.values->shape(), bytes};
    parameter.part = weight.part;
    if (weight.conv1d && !weight.packing) {
        std::ranges::reverse(parameter.shape);
    }
    if (!weight.isQuantized() && isWideFloat(weight.values->dtype())) {
        parameter.floatType = weight.values->dtype();
    }
    parameter.groupSize = weight.packing && !weight.packing->isBnb4() ? weight.packing->blockSize : 0;
    parameter.trains = trainsAsSaved(weight);
    parameter.isAdapter = model.isAdapter && contains(weight.name, "lora_");
    // PEFT widens an adapter on loading.
    if (parameter.isAdapter && parameter.floatType) {
        parameter.floatType = DType::F32;
        parameter.bytes = checkedMul(parameter.elements(), bytesOf(DType::F32));
    }
    return parameter;
}

} // namespace

DType LoadedModel::mainType() const {
    // Beside quantized matrices, norms are often float32 whatever the model computes in, but they are few.
    std::map<DType, int64_t> elements{{DType::F16, 0}};
    for (const LoadedParameter& parameter : parameters) {
        if (parameter.floatType && !parameter.isAdapter) {
            elements[*parameter.floatType] = checkedAdd(elements[*parameter.floatType], parameter.elements());
        }
    }
    return std::ranges::max_element(elements, {}, [](const auto& each) { return each.second; })->first;
}

void LoadedModel::castTo(DType dtype) {
    for (LoadedParameter& parameter : parameters) {
        if (parameter.floatType && !parameter.isAdapter) {
            parameter.floatType = dtype;
            parameter.bytes = checkedMul(parameter.elements(), bytesOf(dtype));
        }
    }
}

LoadedModel loadedModelOf(const Model& model, bool isExported) {
    LoadedModel loaded;
    std::unordered_map<std::string_view, size_t> positions;
    std::vector<std::string_view> ownerIds;
    for (const Weight& weight : model.weights) {
        if (weight.isDropped || weight.sharesParameter) {
            continue;
        }
        const int64_t bytes = isExported ? weight.writtenBytes() : weight.storedBytes();
        // The codes of a quantization that is not decoded pass for buffers.
        if (isParameter(weight.role) || (weight.role == Role::Buffer && !model.foreignQuantization.empty())) {
            positions.emplace(weight.id, loaded.parameters.size());
            ownerIds.emplace_back(weight.tiedTo);
            loaded.parameters.push_back(parameterOf(model, weight, bytes));
        } else if (weight.role == Role::Buffer) {
            loaded.bufferBytes = checkedAdd(loaded.bufferBytes, bytes);
        }
    }
    for (size_t index = 0; index < ownerIds.size(); ++index) {
        const auto owner = ownerIds[index].empty() ? positions.end() : positions.find(ownerIds[index]);
        loaded.parameters[index].owner = owner != positions.end() ? owner->second : index;
    }
    giveTransformersNames(model, loaded.parameters);
    findLanguageHead(model, loaded.parameters);
    findLayers(loaded);
    return loaded;
}

std::string ggufArchitectureOf(const Model& model) {
    return asText(ggufValue(model.container, "general.architecture"));
}

} // namespace ws
