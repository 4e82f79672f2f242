#include "formats/side_files.h"
#include "inference/blocks/attending.h"
#include "inference/encoders/encoder_source.h"
#include "model/config.h"
#include "model/tokenizer_fit.h"
#include "model/translation/gguf_pooling.h"
#include "tokenizer/configs.h"

#include <cmath>

namespace ws {
namespace {

/// Of one text's rows, the first of which is at position `first`.
Array pooled(const Session& session, const std::string& mode, const Array& rows, int64_t first) {
    const int64_t count = rows.size(0);
    if (mode == "cls" || mode == "lasttoken") {
        return rows.select(0, mode == "cls" ? 0 : count - 1);
    }
    if (mode == "max") {
        return rows.call("amax", {Shape{0}});
    }
    if (mode == "weightedmean") {
        const Array weights = positionsOf(session, {first + 1, count});
        return weights.matmul(rows) / weights.sum(0);
    }
    return rows.sum(0) * (1 / (mode == "mean" ? static_cast<double>(count) : std::sqrt(static_cast<double>(count))));
}

/// The tokens that the prompt puts before a text, with those that start any.
int64_t promptLength(const EncoderSource& source) {
    const TextPreparation& text = source.network.text;
    if (text.prompt.empty()) {
        return 0;
    }
    const TokenizerPtr tokenizer = fittingTokenizer(source.job, source.model);
    const std::vector<TokenId> ids = tokenizer->encode(source.job, text(""));
    const std::vector<TokenId> around = tokenizer->encode(source.job, "");
    return std::ssize(ids) - (!around.empty() && around.back() == ids.back() ? 1 : 0);
}

void addPooling(const EncoderSource& source, const Json& config, Head& head) {
    const std::vector<std::string> modes = poolingModesOf(config);
    const int64_t skipped = config.value("include_prompt", Json(true)) == false ? promptLength(source) : 0;
    head.width *= std::ssize(modes);
    head.steps.emplace_back([modes, skipped](const Pass& pass, const Array& rows) {
        std::vector<Array> parts;
        int64_t start = 0;
        for (const int64_t length : pass.states.lengths) {
            const int64_t first = std::min(skipped, length - 1);
            for (const std::string& mode : modes) {
                parts.push_back(pooled(pass.session, mode, rows.rows(start + first, length - first), first));
            }
            start += length;
        }
        return concatenate(parts).reshape({std::ssize(pass.states.lengths), -1});
    });
}

void addDense(EncoderSource& source, const std::string& folder, const Json& config, Head& head) {
    using Bias = NamedModules::Bias;
    const std::string stated = asText(member(config, "activation_function"));
    const std::string activation = stated.empty() ? "tanh" : lowerCase(lastPart(stated));
    if ((!stated.empty() && !stated.starts_with("torch.")) ||
        !isOneOf(activation, {"identity", "tanh", "relu", "gelu", "sigmoid", "silu"})) {
        refuse("its module {} has the activation {}, which is not implemented", folder, stated);
    }
    const Module linear = source.named.take(folder + ".linear", {0, head.width},
                                            config.value("bias", Json(true)) == false ? Bias::Absent : Bias::Present);
    const bool addsInput = isTrue(member(config, "use_residual"));
    const Module residual = addsInput && linear.outputs() != head.width
                                ? source.named.take(folder + ".residual", linear.weight->shape(), Bias::Absent)
                                : Module();
    head.width = linear.outputs();
    head.steps.emplace_back([=](const Pass& pass, const Array& rows) {
        Array output = pass.project(linear, rows);
        output = activation == "identity" ? output : output.call(activation.c_str());
        return addsInput ? output + (residual ? pass.project(residual, rows) : rows) : output;
    });
}

Array ofUnitLength(const Pass& /*pass*/, const Array& rows) {
    return rows / rows.call("linalg_vector_norm", {2, Shape{-1}, true}).call("clamp_min", {1e-12});
}

/// Returns the width that embeddings are cut to, if there is one.
std::optional<int64_t> readTextSettings(EncoderSource& source) {
    TextPreparation& text = source.network.text;
    for (const auto& [name, file] : source.model.container.sideFiles) {
        if (!matchesGlob("sentence_*_config.json", name)) {
            continue;
        }
        const Json config = readConfig(source.model, name);
        requireUsual(config, "transformer_task", {"feature-extraction"});
        requireUsual(config, "module_output_name", {"token_embeddings"});
        for (const char* key : {"processing_kwargs", "model_args", "tokenizer_args", "config_args", "query_length",
                                "document_length", "query_expansion"}) {
            requireUsual(config, key, {Json::object()});
        }
        text.longest = asSize(member(config, "max_seq_length")).value_or(text.longest);
        text.lowers = isTrue(member(config, "do_lower_case"));
        text.specialTokens = namedTokens(readTokenizerConfigs(source.model.container));
    }
    const Json config = readConfig(source.model, "config_sentence_transformers.json");
    requireUsual(config, "model_type", {"SentenceTransformer"});
    const Json prompts = config.value("prompts", Json());
    text.prompt = asText(member(prompts, asText(member(config, "default_prompt_name")).c_str()));
    return asSize(member(config, "truncate_dim"));
}

void addSentenceModule(EncoderSource& source, const Json& module, size_t index, Head& head) {
    const std::string type = asText(member(module, "type"));
    const std::string folder = asText(member(module, "path"));
    const std::string_view kind = type.starts_with("sentence_transformers.") ? lastPart(type) : "";
    if (index == 0 ? kind != "Transformer" || !folder.empty()
                   : !(index == 1 ? kind == "Pooling" : isOneOf(kind, {"Dense", "Normalize", "Dropout"}))) {
        refuse("its module {}, {}, is not implemented in that place", index, type);
    }
    if (index == 0) {
        return;
    }
    const std::string file = folder + "/" + configFileName;
    if (isOneOf(kind, {"Pooling", "Dense"}) && sideFile(source.model.container, file) == nullptr) {
        refuse("it has no {}", file);
    }
    const Json config = readConfig(source.model, file);
    requireUsual(config, "module_input_name", {"sentence_embedding"});
    requireUsual(config, "module_output_name", {"sentence_embedding"});
    source.network.key = makeKey("module", source.network.key, kind, jsonText(config));
    if (kind == "Pooling") {
        addPooling(source, config, head);
    } else if (kind == "Dense") {
        addDense(source, folder, config, head);
    } else if (kind == "Normalize") {
        head.steps.emplace_back(ofUnitLength);
    }
}

} // namespace

Head sentenceHead(EncoderSource& source) {
    Head head{{}, source.network.hidden};
    const SideFile* list = sideFile(source.model.container, stageListFileName);
    if (list == nullptr) {
        const Json pooling = poolingConfigOfGguf(source.model.container);
        source.network.key = makeKey("pooling", source.network.key, jsonText(pooling));
        addPooling(source, pooling, head);
        return head;
    }
    const std::optional<int64_t> kept = readTextSettings(source);
    const Json modules = Json::parse(toStrictJson(contentsOf(*list), list->source, "the file"), nullptr, false);
    if (!modules.is_array() || modules.size() < 2) {
        refuse("its {} lists no pooling", stageListFileName);
    }
    for (size_t index = 0; index < modules.size(); ++index) {
        addSentenceModule(source, modules[index], index, head);
    }
    if (kept && *kept > 0 && *kept < head.width) {
        source.network.key = makeKey("cut", source.network.key, *kept);
        head.steps.emplace_back([width = *kept](const Pass&, const Array& rows) { return rows.narrow(1, 0, width); });
    }
    return head;
}

} // namespace ws
