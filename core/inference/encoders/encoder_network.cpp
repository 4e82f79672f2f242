#include "architecture/timm_families.h"
#include "base/regex.h"
#include "inference/encoders/encoder_source.h"
#include "model/config.h"
#include "model/parts.h"
#include "model/wrappers.h"

#include <numeric>

namespace ws {
namespace {

bool isTimms(const Json& config) {
    return config.contains("architecture");
}

bool namesNoFamily(const Json& config) {
    return !isTimms(config) && !config.contains("model_type");
}

bool holdsModule(const Model& model, const std::string& module) {
    return std::ranges::any_of(model.weights, [name = module + ".weight"](const Weight& weight) {
        return nameWithinBase(weight.name, "") == name;
    });
}

/// A family with no facts if none is known.
const Family& encoderFamilyOf(const Model& model) {
    constexpr size_t mostRetries = 10'000;
    if (namingOf(model) != Naming::Transformers) {
        const std::optional<Architecture> architecture = architectureOf(model);
        return architecture ? architecture->family() : familyOf("");
    }
    const Json config = readConfig(model);
    if (!isTimms(config) && !namesNoFamily(config)) {
        return familyOf(asText(member(config, "model_type")));
    }
    for (const Family& family : timmFamilies()) {
        const std::optional<Regex> names = Regex::compile(asText(&family.fact("/encoder/architectures")));
        const std::string sign = asText(&family.fact("/encoder/recognized_by"));
        if (isTimms(config) ? names && names->matchesStart(asText(member(config, "architecture")), mostRetries) == true
                            : !sign.empty() && holdsModule(model, sign)) {
            return family;
        }
    }
    return familyOf("");
}

/// The arguments that timm makes the model with, beside the config's own keys.
Json withTimmArguments(Json config, const Family& family) {
    for (const auto& [word, sizes] : family.fact("/encoder/sizes").items()) {
        if (contains(asText(member(config, "architecture")), "_" + word + "_")) {
            config.update(sizes);
        }
    }
    const Json arguments = config.value("model_args", Json());
    const Json& known = family.fact("/encoder/arguments");
    for (const auto& [key, value] : arguments.items()) {
        if (std::ranges::count(known, Json(key)) == 0 && !contains(key, "drop_") &&
            !isOneOf(key, {"num_classes", "in_chans", "global_pool"})) {
            refuse("its config's model_args has {}, which is not implemented", key);
        }
        config[key] = value;
    }
    return config;
}

/// Whether it is a classifier. Any other class that is run gives embeddings.
bool isClassifier(const EncoderSource& source) {
    const Json& config = source.architecture.config();
    const std::string name = modelClass(config);
    if (name.empty()) {
        return source.named.has(asText(&source.fact("classifier").back().front()));
    }
    const bool isText = source.network.kind == ExampleKind::Texts;
    if (name.ends_with(isText ? "ForSequenceClassification" : "ForImageClassification")) {
        return true;
    }
    if (!name.ends_with("Model") && !(isText && (name.ends_with("ForMaskedLM") || name.ends_with("ForPreTraining")))) {
        refuse("it is a {}, and only classifiers of whole {} and embedding models are implemented", name,
               isText ? "texts" : "pictures");
    }
    return false;
}

std::vector<std::string> classNamesOf(const Json& config, int64_t count) {
    if (count == 1) {
        refuse("it gives one score and no classes, which is not implemented");
    }
    requireUsual(config, "problem_type", {"single_label_classification"});
    const Json stated = config.value("id2label", config.value("label_names", Json()));
    if (!stated.empty() && std::ssize(stated) != count) {
        refuse("its config names {} classes, and its classifier has {}", stated.size(), count);
    }
    std::vector<std::string> names(static_cast<size_t>(count));
    for (const auto& [key, name] : stated.items()) {
        if (const int64_t index = parseSize(key).value_or(count); index < count) {
            names[static_cast<size_t>(index)] = name.is_string() ? asText(&name) : name.dump();
        }
    }
    for (size_t index = 0; index < names.size(); ++index) {
        names[index] = names[index].empty() ? fmt::format("LABEL_{}", index) : names[index];
    }
    return names;
}

Preprocessor preprocessorOf(const EncoderSource& source, int64_t channels) {
    const Json& config = source.architecture.config();
    if (channels != 1 && channels != 3) {
        refuse("it takes pictures of {} channels, and only grey and RGB are implemented", channels);
    }
    if (isTimms(config) || namesNoFamily(config)) {
        return timmPreprocessor(isTimms(config) ? config.value("pretrained_cfg", config) : Json::object(), channels);
    }
    const Json own = readConfig(source.model, "processor_config.json")
                         .value("image_processor", readConfig(source.model, "preprocessor_config.json"));
    if (!own.is_object() || own.empty()) {
        refuse("it has no preprocessor_config.json to say how pictures are prepared");
    }
    return transformersPreprocessor(own, asText(&source.fact("preprocessor")), channels);
}

EncoderNetwork describeEncoder(Job& job, Model model) {
    requireWhole(model);
    const Family& family = encoderFamilyOf(model);
    const Naming naming = namingOf(model);
    const std::optional<ExampleKind> kind = exampleKindOf(model);
    const Json config = kind && naming == Naming::Transformers ? readConfig(model) : configToRun(job, model, naming);
    if (isTrue(&family.fact("/engine"))) {
        refuse("it is a language model, which is evaluated on a text");
    }
    if (!kind) {
        refuse("its architecture, '{}', is not implemented; the manual lists those that are",
               asText(member(config, isTimms(config) ? "architecture" : "model_type")));
    }
    if (naming == Naming::Transformers) {
        unwrap(model);
    }
    EncoderSource source{
        job, model,
        Architecture::withDefaults(family).withConfig(isTimms(config) ? withTimmArguments(config, family) : config),
        NamedModules(model, asText(&family.fact("/base")))};
    requireAsDescribed(config, source.architecture);
    requireUsual(source.architecture.config(), source.fact("requires"));
    EncoderNetwork& network = source.network;
    network.path = model.container.path;
    network.kind = *kind;
    source.classifies = isClassifier(source);
    readQuantization(config, network);
    if (kind == ExampleKind::Texts) {
        buildTextEncoder(source);
    } else {
        (source.fact("patches").is_null() ? buildResidualNetwork : buildPatchEncoder)(source);
        network.preprocessor = preprocessorOf(source, network.inputModules.front().weight->shape()[1]);
    }
    if (namesNoFamily(config)) {
        network.assumption = "The model has no config, so it is run as torchvision's plain ResNet, on pictures that "
                             "are resized to 256 pixels, cropped to 224 and normalized as for ImageNet.";
    }
    network.key = makeKey("encoder", network.key, jsonText(config), source.named.key(), network.preprocessor.key());
    return std::move(network);
}

} // namespace

void EncoderSource::addLinearLayers(const Json& layers, Head& head) {
    for (const Json& layer : layers) {
        const Module linear = named.take(asText(&layer.front()), {0, head.width}, NamedModules::Bias::Present);
        head.width = linear.outputs();
        head.steps.emplace_back(
            [linear, activation = layer.size() > 1 ? asText(&layer.back()) : ""](const Pass& pass, const Array& rows) {
                const Array output = pass.project(linear, rows);
                return activation.empty() ? output : output.call(activation.c_str());
            });
    }
}

void EncoderSource::finishWith(Head head) {
    if (classifies) {
        addLinearLayers(fact("classifier"), head);
        network.classes = classNamesOf(architecture.config(), head.width);
    }
    named.dropMatching(fact("unused"));
    network.outputModules = named.collect();
    network.finish = [steps = std::move(head.steps)](Pass& pass) {
        for (const HeadStep& step : steps) {
            pass.states.values = step(pass, pass.states.values);
        }
        pass.session.releaseWeights();
    };
}

void EncoderSource::composeFromRows(const std::function<void(const LayerSource&)>& takeOutside) {
    ModuleTable table(model, architecture, namingOf(model));
    if (takeOutside) {
        takeOutside({table, ModuleTable::outside});
        network.inputModules = table.collect();
    }
    network.layers = composeLayers(table);
    table.requireAllTaken();
    network.key = makeKey("rows", network.key, table.key());
}

Array firstRows(const Pass& pass, const Array& rows) {
    std::vector<int64_t> starts(pass.states.lengths.size());
    std::exclusive_scan(pass.states.lengths.begin(), pass.states.lengths.end(), starts.begin(), int64_t{0});
    return rows.take(0, Array::of(starts));
}

std::optional<ExampleKind> exampleKindOf(const Model& model) {
    const std::string inputs = asText(&encoderFamilyOf(model).fact("/engine"));
    return inputs.empty() ? std::nullopt
                          : std::optional(inputs == "texts" ? ExampleKind::Texts : ExampleKind::Pictures);
}

double EncoderNetwork::tokensIn(const Examples& examples) const {
    double tokens = 0;
    for (const Example& example : examples.items) {
        // A convolution uses each weight about as often as a vision transformer does.
        tokens += kind == ExampleKind::Pictures ? 192 : static_cast<double>(example.input.size()) / 4;
    }
    return tokens;
}

EncoderNetwork encoderOf(Job& job, const Model& model) {
    try {
        return describeEncoder(job, model);
    } catch (const Refusal& reason) {
        failAt(model.container.path, "Weightscope's engine cannot run it, since {}.", reason.what());
    }
}

} // namespace ws
