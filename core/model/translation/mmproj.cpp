#include "model/translation/mmproj.h"

#include "architecture/config_values.h"
#include "architecture/formula.h"
#include "formats/gguf/writer.h"
#include "model/config.h"
#include "model/translation/gguf_general.h"
#include "model/translation/tensor_views.h"
#include "tensor/cast.h"
#include "tensor/layout.h"

#include <cmath>
#include <set>

namespace ws {
namespace {

/// A description's "mmproj", read with one config.
class TowerSettings {
public:
    TowerSettings(const Json& description, const Json& config)
        : description_(description), tower_(description.at("defaults")) {
        const std::optional<Architecture> language = Architecture::of(config);
        const Json* stated = setting(config, "vision_config");
        if (!language || stated == nullptr || !stated->is_object()) {
            refuse("its config lacks text_config or vision_config");
        }
        textHidden_ = language->size("hidden");
        tower_.update(*stated);
        if (const Json* rope = setting(*stated, "rope_parameters"); rope != nullptr && rope->is_object()) {
            tower_.update(*rope);
        }
        const Json outer = description.value("outer_defaults", Json::object());
        for (const auto& [key, usual] : outer.items()) {
            tower_[key] = config.value(key, usual);
        }
        requireUsual(tower_, description.at("requires"));
        for (const auto& [formula, reason] : description.at("conditions").items()) {
            if (!isTruthy(value(formula))) {
                refuse("{}", asText(&reason));
            }
        }
    }

    Json value(std::string_view formula, int64_t layer = 0) const {
        return evaluateFormula(formula, [&](std::string_view name) { return named(std::string(name), layer); });
    }

    int64_t size(std::string_view formula) const {
        const int64_t found = wholeNumberOf(value(formula), formula);
        if (found <= 0 || found > INT32_MAX) {
            refuse("its vision_config gives no usable size as {}", formula);
        }
        return found;
    }

    Shape shape(const std::string& formulas) const {
        Shape lengths;
        for (const std::string& formula : split(formulas, ',')) {
            lengths.push_back(size(formula));
        }
        return lengths;
    }

    /// The layers that have a row's modules, in the order of the modules' own numbers.
    std::vector<int64_t> layersOf(const Json& options) const {
        const int64_t depth = size("layers");
        std::vector<int64_t> layers;
        if (!options.contains("in_layers")) {
            std::ranges::copy(std::views::iota(int64_t{0}, depth), std::back_inserter(layers));
            return layers;
        }
        for (const Json& stated : value(asText(member(options, "in_layers")))) {
            const int64_t layer = asSize(&stated).value_or(depth);
            if (layer >= depth || std::ranges::count(layers, layer) > 0) {
                refuse("its vision_config lists the layer {} twice, or has no such layer", stated.dump());
            }
            layers.push_back(layer);
        }
        return layers;
    }

private:
    Json named(const std::string& name, int64_t layer) const {
        if (name.starts_with('$')) {
            return tower_.value(name.substr(1), Json());
        }
        if (name == "layer" || name == "text_hidden") {
            return name == "layer" ? layer : textHidden_;
        }
        if (const Json* square = member(description_.at("square_roots"), name.c_str())) {
            const int64_t root = std::llround(std::sqrt(static_cast<double>(size(asText(square)))));
            if (root * root != size(asText(square))) {
                refuse("its config's {} is no square", asText(square).substr(1));
            }
            return root;
        }
        const Json* formula = member(description_.at("sizes"), name.c_str());
        return formula != nullptr ? value(asText(formula), layer) : Json();
    }

    const Json& description_;
    Json tower_;
    int64_t textHidden_ = 0;
};

/// Newer versions of transformers save it within processor_config.json, and read that first.
Json imageProcessorOf(const Model& model, const Json& description) {
    Json stated = readConfig(model, "processor_config.json").value("image_processor", Json());
    stated = stated.is_object() ? stated : readConfig(model, "preprocessor_config.json");
    if (stated.empty()) {
        refuse("the model has no preprocessor_config.json to say how pictures are prepared");
    }
    requireUsual(stated, description.at("processor_requires"));
    Json processor = description.at("processor_defaults");
    processor.merge_patch(stated);
    return processor;
}

/// llama.cpp always divides a pixel by 255 and normalizes it, so other settings are folded into the mean and deviation.
void setPixelKeys(GgufKeys& keys, const Json& processor) {
    const double scale =
        processor.value("do_rescale", Json()) == false ? 1 : numberIn(processor, "rescale_factor", 1.0 / 255);
    const bool normalizes = processor.value("do_normalize", Json()) != false;
    for (const auto& [key, neutral] : {std::pair{"image_mean", 0.0}, {"image_std", 1.0}}) {
        const Json stated = normalizes ? processor.value(key, Json()) : Json(neutral);
        std::array<float, 3> channels{};
        for (size_t channel = 0; channel < channels.size(); ++channel) {
            const std::optional<double> number =
                asNumber(stated.is_array() && stated.size() == 3 ? &stated[channel] : &stated);
            if (!number || (neutral == 1 && *number <= 0)) {
                refuse("its preprocessor has no usable {}", key);
            }
            channels[channel] = static_cast<float>(*number / (255 * scale));
        }
        keys.setArray(fmt::format("clip.vision.{}", key), channels);
    }
}

void setTowerKeys(GgufKeys& keys, const Json& description, const TowerSettings& settings) {
    for (const auto& [key, stated] : description.at("keys").items()) {
        const Json value = stated.is_string() ? settings.value(asText(&stated)) : stated;
        if (value.is_boolean()) {
            keys.setFlag(key, isTrue(&value));
        } else if (value.is_string()) {
            keys.setText(key, asText(&value));
        } else if (key.ends_with("epsilon")) {
            keys.setFloat(key, numberIn(Json{{key, value}}, key.c_str()));
        } else if (!value.is_null()) {
            keys.setSize(key, settings.size(asText(&stated)));
        }
    }
    const Json flagKeys = description.value("layer_flags", Json::object());
    for (const auto& [key, formula] : flagKeys.items()) {
        std::vector<uint8_t> flags;
        for (const int64_t layer : settings.layersOf(Json::object())) {
            flags.push_back(isTruthy(settings.value(asText(&formula), layer)) ? 1 : 0);
        }
        keys.setFlags(key, flags);
    }
}

class TowerTranslator {
public:
    TowerTranslator(const Model& model, const TowerSettings& settings, DType matrixType, Mmproj& result)
        : model_(model), settings_(settings), matrixType_(matrixType), result_(result) {
        for (size_t index = 0; index < model.weights.size(); ++index) {
            const Weight& weight = model.weights[index];
            if (!weight.isDropped &&
                (weight.part.component == Component::Vision || weight.part.component == Component::Projector)) {
                remaining_.insert(index);
            }
        }
        if (settings.size("layers") > std::ssize(remaining_)) {
            refuse("its vision tower has fewer layers than its config");
        }
    }

    /// A row is the name in the GGUF, the weight's shape and options.
    void addRow(const std::string& module, const Json& row) {
        const Json options = row.size() > 2 ? row[2] : Json::object();
        const Shape shape = settings_.shape(asText(&row[1]));
        const auto numbered = [](std::string name, int64_t number) {
            return contains(name, "#") ? name.replace(name.find('#'), 1, std::to_string(number)) : name;
        };
        int64_t number = 0;
        for (const int64_t layer : contains(module, "#") ? settings_.layersOf(options) : std::vector<int64_t>{0}) {
            const std::string from = numbered(module, number++);
            const std::string to = numbered(asText(&row[0]), layer);
            addWeight(take(from.ends_with("_weight") ? from : from + ".weight", shape), to + ".weight", options);
            if (options.value("bias", true)) {
                add(take(from + ".bias", {shape.front()}), to + ".bias", DType::F32, std::identity());
            }
        }
    }

    /// `unused` has globs for what the model never computes with.
    void requireAllTaken(const Json& unused) {
        for (const size_t index : remaining_) {
            const Weight& weight = model_.weights[index];
            if (weight.role != Role::Buffer && std::ranges::none_of(unused, [&](const Json& glob) {
                    return matchesGlob(asText(&glob), weight.name);
                })) {
                refuse("llama.cpp has no place for '{}'", weight.name);
            }
            result_.sources.push_back(index);
        }
    }

private:
    /// By the end of its name, since versions of transformers nest a tower differently.
    const Weight& take(const std::string& name, const Shape& shape) {
        const auto found = std::ranges::find_if(
            remaining_, [&, end = "." + name](size_t index) { return model_.weights[index].name.ends_with(end); });
        if (found == remaining_.end()) {
            refuse("its vision tower has no {}", name);
        }
        const Weight& weight = model_.weights[*found];
        if (weight.values->shape() != shape || !isFloat(weight.values->dtype())) {
            refuse("'{}' is {} {}, and its config needs floats of {}", weight.name, weight.typeName(),
                   formatShape(weight.values->shape()), formatShape(shape));
        }
        result_.sources.push_back(*found);
        remaining_.erase(found);
        return weight;
    }

    void add(const Weight& source, const std::string& name, DType dtype,
             const std::function<TensorPtr(TensorPtr)>& change) {
        const TensorPtr values = change(source.values);
        result_.model.weights.push_back({name, name, source.role, castTensor(values, dtype), values});
    }

    void addWeight(const Weight& source, const std::string& name, const Json& options) {
        const Shape& shape = source.values->shape();
        const std::string type = options.value("type", "");
        const DType dtype = type == "f16" || (type == "f16_or_f32" && matrixType_ == DType::F16) ? DType::F16
                            : type.empty() && shape.size() == 2                                  ? matrixType_
                                                                                                 : DType::F32;
        if (options.value("adds_one", false)) {
            add(source, name, dtype, [](const TensorPtr& values) {
                return changedValues(values, makeKey("plus one"), [](Range range, float* numbers) {
                    std::for_each(numbers, numbers + range.count, [](float& number) { number += 1; });
                });
            });
        } else if (shape.size() == 5) {
            // A kernel over frames, height and width becomes one kernel for each frame.
            const int64_t area = shape[3] * shape[4];
            for (int64_t frame = 0; frame < shape[2]; ++frame) {
                add(source, frame == 0 ? name : fmt::format("{}.{}", name, frame), dtype, [&](const TensorPtr& values) {
                    return stridedView(sliced(values, frame * area, {values->elements() - frame * area}),
                                       {shape[0], shape[1], shape[3], shape[4]},
                                       {shape[1] * shape[2] * area, shape[2] * area, shape[4], 1});
                });
            }
        } else {
            add(source, name, dtype, std::identity());
        }
    }

    const Model& model_;
    const TowerSettings& settings_;
    DType matrixType_;
    Mmproj& result_;
    std::set<size_t> remaining_;
};

} // namespace

Mmproj mmprojOf(const Model& model, DType matrixType) {
    const Json config = readConfig(model);
    const Json& description = familyOf(asText(member(config, "model_type"))).fact("/mmproj");
    if (description.is_null()) {
        refuse("Weightscope makes one only for {}", familiesWith("/mmproj"));
    }
    const Json processor = imageProcessorOf(model, description);
    const TowerSettings settings(description, config);
    Mmproj result{{}, {}, description.value("note", "")};
    TowerTranslator translator(model, settings, matrixType, result);
    for (const auto& [module, row] : description.at("tensors").items()) {
        translator.addRow(module, row);
    }
    translator.requireAllTaken(description.value("unused", Json::array()));

    Container& container = result.model.container = model.container;
    container.properties.clear();
    GgufKeys keys(container.properties);
    keys.setText("general.architecture", "clip");
    keys.setText("general.type", "mmproj");
    setGeneralKeys(container, readConfig(model, generationConfigFileName), false);
    // llama.cpp's numbers for these types, and for the layout of its blocks.
    keys.setSize("general.file_type", matrixType == DType::F32 ? 0 : matrixType == DType::F16 ? 1 : 32);
    keys.setSize("general.quantization_version", 2);
    keys.setFlag("clip.has_vision_encoder", true);
    keys.setSize("clip.vision.projection_dim", settings.size("text_hidden"));
    setTowerKeys(keys, description, settings);
    setPixelKeys(keys, processor);
    container.format = &ggufFormat;
    container.sideFiles.clear();
    container.metadata.clear();
    return result;
}

} // namespace ws
