#include "export/library.h"

#include "export/library_lines.h"
#include "model/config.h"
#include "model/packed/compressed_tensors_config.h"

namespace ws {
namespace {

void acceptPacked(Model& /*model*/, std::string_view /*library*/) {}

void refusePacked(Model& model, std::string_view library) {
    failAt(model.container.path,
           "it is a model of {}, which would not load these packed layers; cast it to f16 or bf16 instead.", library);
}

/// A config that no known library wrote belongs to a loader that knows nothing of packed layers.
void refusePackedWithConfig(Model& model, std::string_view /*library*/) {
    if (model.hasConfig()) {
        failAt(model.container.path, "its config has no model_type, and only transformers and vLLM load packed layers; "
                                     "cast it to f16 or bf16 instead.");
    }
}

/// sentence-transformers calls `forward` itself, which skips the hook that would decode the weights on the first call.
void decodeOnLoad(Model& model, std::string_view library) {
    if (!model.hasConfig() || std::ranges::none_of(model.weights, [](const Weight& weight) {
            return weight.packing && isCompressedTensors(*weight.packing);
        })) {
        return;
    }
    Json config = readConfig(model);
    Json& quantization = config["quantization_config"];
    if (quantization["config_groups"].size() != 1) {
        failAt(model.container.path,
               "it is a model of {}, which loads only one packed type; give all layers w8a16, "
               "w4a16 or fp8.",
               library);
    }
    quantization["dequantize"] = true;
    writeConfig(model, config);
}

/// The first that recognises a folder counts, since a folder of sentence-transformers is one of transformers too.
constexpr std::array libraries{
    ModelLibrary{"PEFT",
                 [](const Container& files, const Json&) { return files.sideFiles.contains(adapterConfigFileName); },
                 "adapter_model", false, refusePacked, peftLines},
    ModelLibrary{"sentence-transformers",
                 [](const Container& files, const Json&) { return files.sideFiles.contains(stageListFileName); },
                 "model", true, decodeOnLoad, sentenceTransformersLines},
    ModelLibrary{"diffusers",
                 [](const Container& files, const Json& config) {
                     return config.empty() && files.sideFiles.contains(pipelineIndexFileName);
                 },
                 "diffusion_pytorch_model", true, acceptPacked, pipelineLines},
    ModelLibrary{"mlx-lm",
                 [](const Container& files, const Json& config) {
                     return config.contains("model_type") && files.metadata.contains("format") &&
                            files.metadata.at("format") == "mlx";
                 },
                 "model", true, acceptPacked, mlxLines},
    ModelLibrary{"diffusers",
                 [](const Container&, const Json& config) { return config.contains("_diffusers_version"); },
                 "diffusion_pytorch_model", true, refusePacked, diffusersLines},
    ModelLibrary{"transformers", [](const Container&, const Json& config) { return config.contains("model_type"); },
                 "model", true, acceptPacked, transformersLines},
    ModelLibrary{"timm", [](const Container&, const Json& config) { return config.contains("architecture"); }, "model",
                 false, refusePacked, timmLines},
    ModelLibrary{"", [](const Container&, const Json&) { return true; }, "model", true, refusePackedWithConfig,
                 [](const Model&, const fs::path&) { return std::vector<LoadingLine>(); }},
};

} // namespace

const ModelLibrary& libraryOf(const Model& model) {
    const Json config = readConfig(model);
    return *std::ranges::find_if(libraries,
                                 [&](const ModelLibrary& each) { return each.recognises(model.container, config); });
}

} // namespace ws
