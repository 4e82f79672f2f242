#include "export/library_lines.h"

#include "base/paths.h"
#include "edit/quantize/vllm.h"
#include "model/adapter/adapter_names.h"
#include "model/config.h"
#include "model/packed/compressed_tensors_config.h"
#include "tokenizer/tokenizer_file.h"

namespace ws {
namespace {

constexpr std::string_view trustsCode = ", trust_remote_code=True";

/// A name from a config goes into a line only if it is one, since the line is there to be run.
bool isIdentifier(const std::string& name) {
    return !name.empty() && std::isalpha(static_cast<unsigned char>(name.front())) != 0 &&
           std::ranges::all_of(name, [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; });
}

/// A config names whichever class saved it. Those of transformers start with the model's type and end with a task.
bool isTransformersClass(const std::string& name, std::string modelType) {
    std::erase_if(modelType, [](unsigned char letter) { return std::isalnum(letter) == 0; });
    const bool hasTask = std::ranges::any_of(
        std::array{"Model", "ModelWithProjection", "Backbone", "Classification", "ClassificationWithTeacher",
                   "ForConditionalGeneration", "ForQuestionAnswering", "ForMaskedLM", "ForMultipleChoice",
                   "ForPreTraining", "ForNextSentencePrediction", "ForCTC", "ForXVector", "ObjectDetection",
                   "Segmentation", "ForDepthEstimation", "ForMaskedImageModeling", "Retrieval", "ForTextToSpeech"},
        [&](const char* task) { return name.ends_with(task); });
    return isIdentifier(name) && hasTask && lowerCase(name).starts_with(modelType.substr(0, 3));
}

/// The automatic class under which the folder's own code offers the model. Empty if transformers has the model itself.
std::string classFromOwnCode(const Model& model, const Json& config) {
    const Json* offered = member(config, "auto_map");
    if (offered == nullptr || !offered->is_object() || (model.family != nullptr && isCausalLanguageModel(config))) {
        return "";
    }
    for (const auto& [automatic, type] : offered->items()) {
        if (automatic.starts_with("AutoModel") && isIdentifier(automatic) &&
            lastPart(asText(&type)) == modelClass(config)) {
            return automatic;
        }
    }
    return "";
}

/// Empty if it is not known.
std::string builtInClass(const Model& model, const Json& config) {
    const std::string name = modelClass(config);
    if (isCausalLanguageModel(config)) {
        return "AutoModelForCausalLM";
    }
    if (name.empty()) {
        return std::ranges::count(model.weights, Role::Head, &Weight::role) == 0 ? "AutoModel" : "";
    }
    return isTransformersClass(name, asText(member(config, "model_type"))) ? name : "";
}

/// Empty if it is not known.
std::string baseClassOf(const Json& adapterConfig) {
    if (const Json* mapping = member(adapterConfig, "auto_mapping"); mapping != nullptr && mapping->is_object()) {
        const std::string name = asText(member(*mapping, "base_model_class"));
        return isIdentifier(name) && asText(member(*mapping, "parent_library")).starts_with("transformers.") ? name
                                                                                                             : "";
    }
    const std::string task = taskOf(adapterConfig);
    return task == "CAUSAL_LM"            ? "AutoModelForCausalLM"
           : task == "SEQ_2_SEQ_LM"       ? "AutoModelForSeq2SeqLM"
           : task == "FEATURE_EXTRACTION" ? "AutoModel"
                                          : "";
}

/// vLLM prepares a request's text and pictures by the folder's own files.
bool hasFilesToServe(const Model& model, const Json& config) {
    const auto& files = model.container.sideFiles;
    return findTokenizerFile(model.container) &&
           (isCausalLanguageModel(config) || files.contains("preprocessor_config.json") ||
            files.contains("processor_config.json"));
}

} // namespace

std::vector<LoadingLine> transformersLines(const Model& model, const fs::path& output) {
    const Json config = readConfig(model);
    const std::string ownClass = classFromOwnCode(model, config);
    const std::string loader = ownClass.empty() ? builtInClass(model, config) : ownClass;
    if (loader.empty()) {
        return {};
    }
    const Json* quantization = member(config, "quantization_config");
    const bool isCompressed =
        quantization != nullptr && asText(member(*quantization, "quant_method")) == "compressed-tensors";
    std::string options(ownClass.empty() ? "" : trustsCode);
    if (isCompressed && wantsDecodingOnLoad(model)) {
        // transformers decodes only one scheme while it loads.
        if (quantization->value("config_groups", Json()).size() != 1) {
            return {};
        }
        options += ", quantization_config=transformers.CompressedTensorsConfig(dequantize=True)";
    }
    std::vector<LoadingLine> lines{{"transformers", fmt::format("transformers.{}.from_pretrained({}{})", loader,
                                                                quotedForPython(output), options)}};
    if (isCompressed && ownClass.empty() && isKnownToVllm(model) && vllmObstacle(model).empty() &&
        hasFilesToServe(model, config)) {
        lines.push_back({"vLLM", "vllm serve " + quotedForShell(output)});
    }
    return lines;
}

std::vector<LoadingLine> peftLines(const Model& model, const fs::path& output) {
    const Json config = readConfig(model, adapterConfigFileName);
    const std::string loader = baseClassOf(config);
    const std::string& base = model.namedBase;
    const bool isHubName = !base.empty() && std::isalnum(static_cast<unsigned char>(base.front())) != 0 &&
                           std::ranges::count(base, '/') <= 1 && !contains(base, "\\");
    // A whole embedding or head may have another size than the base's, which the line would have to give.
    const bool replacesTable = std::ranges::any_of(model.weights, [](const Weight& weight) {
        const std::string name = without(without(weight.name, ".base_layer"), ".modules_to_save");
        return weight.role == Role::Head || isTokenEmbeddingName(name) || isLanguageHeadName(name);
    });
    if (loader.empty() || replacesTable || (!isHubName && !isFolder(base))) {
        return {};
    }
    return {{"PEFT", fmt::format("peft.PeftModel.from_pretrained(transformers.{}.from_pretrained({}), {})", loader,
                                 quotedForPython(base), quotedForPython(output))}};
}

std::vector<LoadingLine> sentenceTransformersLines(const Model& model, const fs::path& output) {
    const std::string type = asText(member(readConfig(model, "config_sentence_transformers.json"), "model_type"));
    const std::string loader = type.empty() ? "SentenceTransformer" : type;
    std::vector<LoadingLine> lines = model.hasConfig() ? transformersLines(model, output) : std::vector<LoadingLine>();
    if (isOneOf(loader, {"SentenceTransformer", "SparseEncoder", "CrossEncoder"})) {
        lines.insert(lines.begin(), {"sentence-transformers",
                                     fmt::format("sentence_transformers.{}({}{})", loader, quotedForPython(output),
                                                 readConfig(model).contains("auto_map") ? trustsCode : "")});
    }
    return lines;
}

std::vector<LoadingLine> diffusersLines(const Model& model, const fs::path& output) {
    const std::string loader = asText(member(readConfig(model), "_class_name"));
    if (!isIdentifier(loader)) {
        return {};
    }
    return {{"diffusers", fmt::format("diffusers.{}.from_pretrained({})", loader, quotedForPython(output))}};
}

std::vector<LoadingLine> pipelineLines(const Model& /*model*/, const fs::path& output) {
    return {{"diffusers", fmt::format("diffusers.DiffusionPipeline.from_pretrained({})", quotedForPython(output))}};
}

std::vector<LoadingLine> mlxLines(const Model& model, const fs::path& output) {
    const auto isMlxs = [](const Weight& weight) { return weight.packing && weight.packing->isMlx(); };
    const bool isPacked = std::ranges::any_of(model.weights, &Weight::isQuantized);
    // mlx-lm renames and reshapes the tensors of other families.
    const bool suitsTransformers =
        model.family != nullptr && !model.family->fact("/mlx").is_null() && std::ranges::none_of(model.weights, isMlxs);
    std::vector<LoadingLine> lines = suitsTransformers ? transformersLines(model, output) : std::vector<LoadingLine>();
    if (!isPacked || std::ranges::any_of(model.weights, isMlxs)) {
        lines.push_back({"mlx-lm", fmt::format("mlx_lm.load({})", quotedForPython(output))});
    }
    return lines;
}

std::vector<LoadingLine> ownShapeLines(const ExportPlan& plan, const fs::path& output) {
    const Json config = readConfig(plan.edited.model);
    const bool isTimms = config.contains("architecture");
    if (!isTimms && !isTransformersClass(modelClass(config), asText(member(config, "model_type")))) {
        return {};
    }
    const std::string model =
        isTimms ? fmt::format("timm.create_model({})", quotedForPython("local-dir:" + output.string()))
                : fmt::format("transformers.{}(transformers.AutoConfig.from_pretrained({}))", modelClass(config),
                              quotedForPython(output));
    std::vector<std::string> files;
    files.reserve(plan.files.size());
    for (const ExportPlan::File& file : plan.files) {
        files.push_back(fmt::format("safetensors.torch.load_file({})", quotedForPython(output / file.name)));
    }
    return {{isTimms ? "timm" : "transformers",
             fmt::format(
                 "(lambda model, state: [setattr(model.state_dict(keep_vars=True)[name], \"data\", state[name]) for "
                 "name in state] and model.eval())({}, {})",
                 model, join(files, " | "))}};
}

std::vector<LoadingLine> timmLines(const Model& /*model*/, const fs::path& output) {
    return {{"timm",
             fmt::format("timm.create_model({}, pretrained=True)", quotedForPython("local-dir:" + output.string()))}};
}

} // namespace ws
