#include "targets.h"

#include "analysis/listing/listing.h"
#include "export/plan.h"
#include "model/adapter/adapter.h"
#include "model/adapter/lora.h"
#include "model/tokenizer_fit.h"
#include "model/training.h"

#include <unistd.h>

#include <fstream>

namespace ws::fuzz {
namespace {

/// An empty file is left out. Where there is one name, that file is opened, and else the folder.
const std::map<std::string_view, std::vector<const char*>> filesOf{
    {"safetensors", {"model.safetensors", "config.json"}},
    {"gguf", {"model-00001-of-00002.gguf", "model-00002-of-00002.gguf"}},
    {"zip", {"model.pt"}},
    {"pickle", {"model.pt"}},
    {"npy", {"array.npy"}},
    {"distributed", {".metadata", "__0_0.distcp"}},
    {"onnx", {"model.onnx", "model.onnx.data"}},
    {"pt2", {"model.pt2"}},
    {"executorch", {"model.pte", "model.ptd"}},
    {"zero",
     {"mp_rank_00_model_states.pt", "zero_pp_rank_0_mp_rank_00_model_states.pt",
      "zero_pp_rank_1_mp_rank_00_model_states.pt", "zero_pp_rank_0_mp_rank_00_optim_states.pt",
      "zero_pp_rank_1_mp_rank_00_optim_states.pt"}},
    {"fsdp", {"model_world_size_2_rank_0.pt", "model_world_size_2_rank_1.pt"}},
    {"pipeline",
     {"model_index.json", "unet/config.json", "unet/diffusion_pytorch_model.safetensors",
      "adapter/adapter_model.safetensors"}},
    {"folder",
     {"config.json", "model.safetensors.index.json", "model-00001-of-00002.safetensors",
      "model-00002-of-00002.safetensors", "params.json", "consolidated.00.safetensors", "consolidated.01.safetensors",
      "adapter/adapter_config.json", "adapter/adapter_model.safetensors"}},
    {"tokenizer", {"model.safetensors", "config.json", "tokenizer.model", "merges.txt", "tokenizer_config.json"}},
};

struct Stage {
    Stage() {
        fs::create_directories(folder / "adapter");
        fs::create_directories(folder / "unet");
    }
    ~Stage() {
        std::error_code ignored;
        fs::remove_all(folder, ignored);
    }

    fs::path folder = fs::temp_directory_path() / fmt::format("weightscope-fuzz-{}", ::getpid());
    Workspace workspace{1};
};

template <typename Action>
bool succeeds(const Action& action) {
    try {
        action();
        return true;
    } catch (const Error&) {
        return false;
    }
}

void readEnds(Job& job, const Tensor& tensor) {
    // A few bytes can stand for any number of elements, and reading those is slow by right.
    constexpr int64_t largest = 1 << 22;
    const int64_t count = std::min<int64_t>(tensor.elements(), 3000);
    if (count == 0 || tensor.elements() > largest) {
        return;
    }
    const Reader reader = tensor.prepare(job);
    std::vector<std::byte> values(static_cast<size_t>(count * bytesOf(tensor.dtype())));
    for (const int64_t first : {int64_t{0}, tensor.elements() - count}) {
        reader.values({first, count}, values.data());
        if (reader.mask) {
            reader.mask({first, count}, reinterpret_cast<uint8_t*>(values.data()));
        }
    }
}

void readSome(Job& job, const Model& model) {
    constexpr size_t mostWeights = 64;
    for (const Weight& weight : std::span(model.weights).first(std::min(model.weights.size(), mostWeights))) {
        succeeds([&] { readEnds(job, *weight.values); });
    }
}

void encodeSome(Job& job, const Model& model) {
    const TokenizerPtr tokenizer = fittingTokenizer(job, model);
    for (const TokenId id :
         tokenizer->encode(job, " ab abab,<s> é\n\n12 e\u0301 中🙂 abababababababababababababababababab  ")) {
        if (id < 0 || id >= tokenizer->size()) {
            throw std::logic_error("An id lies outside the vocabulary.");
        }
    }
}

void exercise(Job& job, const Model& model) {
    succeeds([&] { encodeSome(job, model); });
    readSome(job, model);
    countParameters(*asStored(model));
    breakDown(model, Grouping::Module);
    const ModuleTree tree = buildModuleTree(model);
    TrainingChoice(model, tree).setTrains(0, false);
    for (const Property& property : model.container.properties) {
        if (property.whole) {
            property.whole();
        }
    }
    for (const Recipe& recipe : {Recipe{{}, Target::Safetensors}, Recipe{{}, Target::PyTorch},
                                 Recipe{{{CastStep{DType::F16}}}, Target::Folder}, Recipe{{}, Target::Gguf},
                                 Recipe{{{QuantizeStep{"q4_k_m"}}}, Target::Gguf}}) {
        succeeds([&] {
            const ExportPlan plan = planExport(applyRecipe(job, model, recipe, cpuBackend()), recipe.target);
            if (model.translation) {
                readSome(job, plan.edited.model);
            }
        });
    }
}

} // namespace

bool tryInput(std::string_view target, std::string_view input) {
    static Stage stage;
    const std::vector<const char*>& names = filesOf.at(target);
    for (const char* name : names) {
        const std::string_view bytes = names.size() == 1 ? input : input.substr(0, input.find(separator));
        input.remove_prefix(std::min(input.size(), bytes.size() + separator.size()));
        fs::remove(stage.folder / name);
        if (!bytes.empty()) {
            std::ofstream(stage.folder / name, std::ios::binary) << bytes;
        }
    }
    Job job(stage.workspace);
    return succeeds([&] {
        const ModelPtr model =
            openModel(job, stage.folder / (names.size() == 1 ? names[0] : ""), OnDamage::ListTheRest);
        (target == "tokenizer" ? encodeSome : exercise)(job, *model);
        if (fs::exists(stage.folder / "adapter/adapter_model.safetensors")) {
            const ModelPtr adapter = openModel(job, stage.folder / "adapter");
            succeeds([&] { readSome(job, *withAdapterMerged(job, *adapter, *model)); });
            const ModelPtr joined = withBase(*adapter, *model);
            const ModuleTree tree = buildModuleTree(*joined);
            TrainingChoice(*joined, tree).setTrains(0, true);
        }
    });
}

} // namespace ws::fuzz
