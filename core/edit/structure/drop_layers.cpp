#include "edit/fields.h"
#include "edit/steps.h"
#include "edit/structure/layer_config.h"
#include "model/config.h"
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

/// GPT-2 can divide a layer's attention scores by its number plus one. The queries make up for a new number.
void scaleQueries(Draft& draft, const LayerStack::Layer& layer, double factor) {
    for (const auto& [name, index] : layer) {
        const std::string module = moduleOf(name);
        if (!isOneOf(module, {"attn.c_attn", "crossattention.q_attn"}) ||
            !isOneOf(lastPart(name), {"weight", "bias"})) {
            continue;
        }
        Weight& weight = draft.model.weights[index];
        draft.unpack(weight);
        const int64_t parts = module == "attn.c_attn" ? 3 : 1;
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
    Model& model = draft.model;
    const LayerStack stack = findLayerStack(model, "drop layers");
    const Renumbering numbers = renumberingFor(model, layers, std::ssize(stack.layers));
    const bool scalesByNumber =
        model.modelType == "gpt2" && isTrue(member(readConfig(model), "scale_attn_by_inverse_layer_idx"));
    int64_t depth = 0;
    for (size_t old = 0; old < numbers.size(); ++old) {
        const std::optional<int64_t>& number = numbers[old];
        for (const auto& [name, index] : stack.layers[old]) {
            if (number) {
                draft.names.rename(model, index, fmt::format("{}{}.{}", stack.prefix, *number, name));
            } else {
                draft.names.drop(model, index);
            }
        }
        if (scalesByNumber && number && std::cmp_not_equal(*number, old)) {
            scaleQueries(draft, stack.layers[old], static_cast<double>(*number + 1) / static_cast<double>(old + 1));
        }
        depth += number ? 1 : 0;
    }
    renumberConfigs(draft, *stack.layout, numbers);
    warnOfTrainingState(draft);
    draft.removals.parts.push_back(
        fmt::format("{} of the {}", std::ssize(numbers) - depth, countOf(std::ssize(numbers), "layer")));
    draft.notes.push_back(fmt::format("The model keeps {} of its {}, numbered again from 0.", depth,
                                      countOf(std::ssize(numbers), "layer")));
}

} // namespace ws
