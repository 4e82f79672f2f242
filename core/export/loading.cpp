#include "export/loading.h"

#include "formats/folder_names.h"
#include "formats/gguf/reader.h"
#include "model/config.h"
#include "model/packed/compressed_tensors_config.h"

namespace ws {
namespace {

std::string forPython(const fs::path& path) {
    return Json(asUtf8(path.string())).dump();
}

/// The config's own class is named only if it is a plain name, since the line is there to be run.
std::string classFor(const Json& config) {
    const std::string name = modelClass(config);
    const bool isPlain = std::ranges::all_of(name, [](unsigned char letter) { return std::isalnum(letter) != 0; });
    if (isCausalLanguageModel(config)) {
        return "AutoModelForCausalLM";
    }
    return isPlain && !name.empty() && !config.contains("auto_map") ? name : "AutoModel";
}

std::vector<LoadingLine> folderLines(const Model& model, const fs::path& output) {
    if (model.container.sideFiles.contains(adapterConfigFileName)) {
        return {{"PEFT", fmt::format("peft.PeftModel.from_pretrained(base, {})", forPython(output))}};
    }
    const Json config = readConfig(model);
    if (!config.contains("model_type")) {
        return {};
    }
    const Json* quantization = member(config, "quantization_config");
    const bool isCompressed =
        quantization != nullptr && asText(member(*quantization, "quant_method")) == "compressed-tensors";
    // It can decode only one scheme so.
    const bool decodes =
        isCompressed && wantsDecodingOnLoad(model) && quantization->value("config_groups", Json()).size() == 1;
    std::vector<LoadingLine> lines{
        {"transformers",
         fmt::format("transformers.{}.from_pretrained({}{})", classFor(config), forPython(output),
                     decodes ? ", quantization_config=transformers.CompressedTensorsConfig(dequantize=True)" : "")}};
    if (isCompressed && isCausalLanguageModel(config)) {
        lines.push_back({"vLLM", "vllm serve " + forShell(output)});
    }
    return lines;
}

} // namespace

std::string forShell(const fs::path& path) {
    std::string text = (path.string().starts_with('-') ? "./" : "") + path.string();
    const auto isPlain = [](unsigned char letter) {
        return std::isalnum(letter) != 0 || contains("/._-+", std::string(1, static_cast<char>(letter)));
    };
    if (std::ranges::all_of(text, isPlain)) {
        return text;
    }
    std::string quoted = "'";
    for (const char letter : text) {
        quoted += letter == '\'' ? R"('\'')" : std::string(1, letter);
    }
    return quoted + "'";
}

std::vector<LoadingLine> loadingLines(const ExportPlan& plan, const fs::path& output) {
    switch (plan.target) {
    case Target::Gguf:
        if (asText(ggufValue(plan.edited.model.container, "tokenizer.ggml.model")) == "none") {
            return {};
        }
        return {{"llama.cpp", "llama-cli -m " + forShell(output)}};
    case Target::PyTorch:
        return {{"PyTorch", fmt::format("torch.load({}, weights_only=True)", forPython(output))}};
    case Target::Folder:
        return folderLines(plan.edited.model, output);
    default:
        return {{"PyTorch", fmt::format("safetensors.torch.load_file({})", forPython(output))}};
    }
}

} // namespace ws
