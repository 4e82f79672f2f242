#include "edit/fields.h"
#include "edit/steps.h"
#include "edit/structure/layer_config.h"
#include "edit/structure/narrowed_tensor.h"
#include "tensor/cast.h"

namespace ws {
namespace {

/// Both ends are included, and a negative one counts from the end.
struct LayerRange {
    int64_t first;
    int64_t last;
};

std::optional<int64_t> parseLayer(std::string_view text) {
    text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
    text = text.substr(0, text.find_last_not_of(' ') + 1);
    const bool isNegative = text.starts_with('-');
    const std::optional<int64_t> size = parseSize(text.substr(isNegative ? 1 : 0));
    if (!size || !isNegative) {
        return size;
    }
    return *size > 0 ? std::optional(-*size) : std::nullopt;
}

std::vector<LayerRange> parseLayers(const std::string& text) {
    if (text.find_first_not_of(' ') == std::string::npos) {
        fail<UsageError>("Say which layers to drop, such as 4,6-8 or -1 for the last.");
    }
    std::vector<LayerRange> ranges;
    for (const std::string& item : split(text, ',')) {
        const size_t dash = item.find('-', item.find_first_of("0123456789"));
        const std::optional<int64_t> first = parseLayer(item.substr(0, dash));
        const std::optional<int64_t> last = dash == std::string::npos ? first : parseLayer(item.substr(dash + 1));
        if (!first || !last) {
            fail<UsageError>("'{}' is not a list of layers; write numbers and ranges, such as 4,6-8,-1.", text);
        }
        ranges.push_back({*first, *last});
    }
    return ranges;
}

Renumbering renumberingFor(const Model& model, const std::string& text, int64_t depth) {
    const auto position = [&](int64_t layer) {
        if (layer < -depth || layer >= depth) {
            failAt(model.container.path, "it has no layer {}; choose from 0 to {}.", layer, depth - 1);
        }
        return layer < 0 ? layer + depth : layer;
    };
    Renumbering numbers(static_cast<size_t>(depth), 0);
    for (const auto& [first, last] : parseLayers(text)) {
        if (position(first) > position(last)) {
            failAt(model.container.path, "layer {} comes after layer {}; put the lower end of a range first.", first,
                   last);
        }
        std::fill(numbers.begin() + position(first), numbers.begin() + position(last) + 1, std::nullopt);
    }
    int64_t next = 0;
    for (std::optional<int64_t>& number : numbers) {
        number = number ? std::optional(next++) : std::nullopt;
    }
    if (next == 0) {
        failAt(model.container.path, "dropping {} would leave none of its {}; drop fewer.", text,
               countOf(depth, "layer"));
    }
    return numbers;
}

/// Scales the first of `parts` equal parts of the last dimension.
TensorPtr withFirstPartScaled(const TensorPtr& source, int64_t parts, double factor) {
    const TensorPtr wide = castTensor(source, DType::F64);
    const int64_t columns = source->shape().back();
    const Key key = makeKey("first part scaled", wide->key(), parts, factor);
    const auto prepare = [=](Job& job) {
        const Reader reader = wide->prepare(job);
        const auto read = [=](Range range, std::byte* out) {
            reader.values(range, out);
            auto* values = reinterpret_cast<double*>(out);
            for (int64_t index = 0; index < range.count; ++index) {
                values[index] *= (range.first + index) % columns < columns / parts ? factor : 1;
            }
        };
        return Reader{read, reader.mask};
    };
    return castTensor(makeTensor(DType::F64, source->shape(), key, prepare), source->dtype());
}

/// Where a layer's attention scores are divided by its number plus one, the queries make up for a new number.
void scaleQueries(Draft& draft, const LayerStack::Layer& layer, double factor) {
    for (const auto& [name, index] : layer) {
        Weight& weight = draft.model.weights[index];
        if (!isParameter(weight.role) || !weight.part.isKnown ||
            (weight.part.slot != Slot::Query && weight.part.slot != Slot::QueryKeyValue)) {
            continue;
        }
        draft.unpack(weight);
        const int64_t parts = weight.part.slot == Slot::Query ? 1 : 3;
        const Shape& shape = weight.values->shape();
        if (!isWideFloat(weight.values->dtype()) || shape.empty() || shape.back() % parts != 0) {
            failAt(draft.model.container.path,
                   "'{}' cannot be scaled for its layer's new number; drop only the last layers.", weight.name);
        }
        weight.values = withFirstPartScaled(weight.values, parts, factor);
        weight.reference = withFirstPartScaled(weight.reference, parts, factor);
    }
    draft.notes.emplace_back("This model scales attention by the layer's number, so the queries of the layers that "
                             "move are scaled to give the same scores.");
}

/// A layer that shares a cache reads that of the last layer of its type with one of its own.
void requireSharedCachesStay(const Architecture& architecture, const Renumbering& numbers) {
    std::map<Json, size_t> owners;
    for (size_t layer = 0; layer < numbers.size(); ++layer) {
        const Json type = architecture.value("layer_type", static_cast<int64_t>(layer));
        if (!architecture.holds("shares_cache", static_cast<int64_t>(layer))) {
            owners[type] = layer;
        } else if (numbers[layer] && !numbers[owners[type]]) {
            refuse("layer {} reads the keys and values of layer {}", layer, owners[type]);
        }
    }
}

/// Some tensors outside the layers have a slice for each.
void keepLayersAxis(Draft& draft, const Architecture& architecture, const Renumbering& numbers) {
    std::vector<int64_t> layers = keptLayers(numbers);
    Key key = makeKey("kept layers");
    for (const int64_t layer : layers) {
        key = makeKey("and layer", key, layer);
    }
    const auto kept = std::make_shared<const KeptIndices>(key, std::ssize(layers), [layers](Job&) { return layers; });
    for (Weight& weight : draft.model.weights) {
        const bool mayHaveAxis = !weight.isDropped && weight.part.isKnown && isParameter(weight.role);
        const std::optional<TensorMatch> match = mayHaveAxis ? architecture.family().match(weight.name) : std::nullopt;
        const std::vector<JoinedAxes> dimensions = match ? match->dimensions(true) : std::vector<JoinedAxes>();
        const auto axes =
            std::ranges::find_if(dimensions, [](const JoinedAxes& each) { return hasAxis(each, "layers"); });
        if (axes == dimensions.end()) {
            continue;
        }
        draft.unpack(weight);
        if (axes->size() > 1 || axes->front().front() != "layers" ||
            weight.values->shape() != architecture.shapeOf(dimensions, 0)) {
            refuse("it is not known which values of '{}' belong to which layer", weight.name);
        }
        const AxisPlace place{static_cast<size_t>(axes - dimensions.begin()),
                              architecture.lengthOf(*axes, 0) / std::ssize(numbers), true};
        weight.values = narrowedTensor(weight.values, place, kept);
        weight.reference = narrowedTensor(weight.reference, place, kept);
    }
}

void moveLayer(Draft& draft, const LayerStack& stack, const LayerStack::Layer& layer, std::optional<int64_t> number) {
    for (const auto& [name, index] : layer) {
        if (number) {
            draft.names.rename(draft.model, index, fmt::format("{}{}.{}", stack.prefix, *number, name));
        } else {
            draft.names.drop(draft.model, index);
        }
    }
}

void dropLayers(Draft& draft, const Architecture& architecture, const std::string& layers) {
    if (const Json& reason = architecture.family().fact("/fixed_depth"); !reason.is_null()) {
        refuse("{}", asText(&reason));
    }
    if (architecture.depthOf(Stack::Encoder) > 0) {
        refuse("a {} model has two stacks of them", draft.model.modelType);
    }
    const LayerStack stack = findLayerStack(draft.model, architecture);
    const Renumbering numbers = renumberingFor(draft.model, layers, std::ssize(stack.layers));
    requireSharedCachesStay(architecture, numbers);
    renumberConfigs(draft, architecture, stack, numbers);
    keepLayersAxis(draft, architecture, numbers);
    int64_t depth = 0;
    for (size_t old = 0; old < numbers.size(); ++old) {
        const std::optional<int64_t>& number = numbers[old];
        moveLayer(draft, stack, stack.layers[old], number);
        if (number && std::cmp_not_equal(*number, old) && architecture.holds("divides_scores_by_layer")) {
            scaleQueries(draft, stack.layers[old], static_cast<double>(*number + 1) / static_cast<double>(old + 1));
        }
        depth += number ? 1 : 0;
    }
    for (size_t index = 0; index < stack.drafts.size(); ++index) {
        moveLayer(draft, stack, stack.drafts[index], depth + static_cast<int64_t>(index));
    }
    dropTrainingState(draft);
    draft.removals.parts.push_back(
        fmt::format("{} of the {}", std::ssize(numbers) - depth, countOf(std::ssize(numbers), "layer")));
    draft.notes.push_back(fmt::format("The model keeps {} of its {}, numbered again from 0.", depth,
                                      countOf(std::ssize(numbers), "layer")));
}

} // namespace

std::string DropLayersStep::summary() const {
    return layers.empty() ? "Drop layers" : fmt::format("Drop layer{} {}", parseLayer(layers) ? "" : "s", layers);
}

void DropLayersStep::validate() const {
    parseLayers(layers);
}

void DropLayersStep::write(Json& object) const {
    object["layers"] = layers;
}

void DropLayersStep::read(Fields& fields) {
    layers = fields.text("layers").value_or("");
}

void DropLayersStep::describe(Draft& draft) const {
    try {
        dropLayers(draft, requireArchitecture(draft.model, "drop layers"), layers);
    } catch (const Refusal& reason) {
        failAt(draft.model.container.path, "Weightscope cannot drop these layers, since {}.", reason.what());
    }
}

} // namespace ws
