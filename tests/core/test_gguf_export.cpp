// What the window relies on when it plans a GGUF. tests/reference has llama.cpp judge the files.

#include "support/fixtures.h"

#include "edit/quantize/types.h"
#include "export/plan.h"
#include "formats/gguf/reader.h"
#include "formats/gguf/writer.h"
#include "model/config.h"
#include "model/tokenizer_fit.h"
#include "tokenizer/gguf_tokenizer.h"

using namespace ws;
using namespace ws::test;

namespace {

void writeTokenizer(const Bench& bench, const std::string& lastToken) {
    writeFile(bench.path("tokenizer.json"),
              R"({"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false}, "model": {"type": "BPE",
                  "merges": [["a", "b"]], "vocab": {"a": 0, "b": 1, "ab": 2, ")" +
                  lastToken + R"(": 3}}})");
}

/// One layer, with rows of 32 but for those of down_proj.
ModelPtr openLlama(Bench& bench) {
    std::map<std::string, TensorPtr> tensors;
    const auto add = [&](const std::string& module, const Shape& shape) {
        tensors["model." + module + ".weight"] =
            normalTensor(shape, static_cast<unsigned>(tensors.size()), DType::BF16);
    };
    add("embed_tokens", {12, 32});
    for (const char* norm : {"norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"}) {
        add(norm, {32});
    }
    for (const char* letter : {"q", "k", "v", "o"}) {
        add(fmt::format("layers.0.self_attn.{}_proj", letter), {32, 32});
    }
    add("layers.0.mlp.gate_proj", {256, 32});
    add("layers.0.mlp.up_proj", {256, 32});
    add("layers.0.mlp.down_proj", {32, 256});
    writeSafetensors(bench.job, bench.path("model.safetensors"), tensors);
    writeFile(bench.path("config.json"), R"({"model_type": "llama", "hidden_size": 32, "num_hidden_layers": 1,
        "intermediate_size": 256, "num_attention_heads": 2, "tie_word_embeddings": true, "rope_scaling": {"rope_type": "llama3", "factor": 8,
        "low_freq_factor": 1, "high_freq_factor": 4}})");
    writeTokenizer(bench, "c");
    return openModel(bench.job, bench.path(""));
}

ExportPlan planOf(Bench& bench, const Model& source, const Recipe& recipe) {
    return planExport(applyRecipe(bench.job, source, recipe, cpuBackend()), recipe.target);
}

Recipe quantizing(std::string_view type) {
    return {{{QuantizeStep{std::string(type)}}}};
}

} // namespace

class GgufExportTest : public QObject {
    Q_OBJECT

private slots:
    void planningEveryTypeReadsNoWeights() {
        Bench bench;
        const ModelPtr source = openLlama(bench);
        const ExportPlan plain = planOf(bench, *source, {{}, Target::Gguf});
        const int64_t before = bytesRead(*source);
        for (const QuantizationType& type : llamaCppRuntime().types) {
            const ExportPlan plan = planOf(bench, *source, quantizing(type.name));
            QCOMPARE(plan.target, Target::Gguf);
            QCOMPARE(plan.bytes() < plain.bytes(), !type.name.ends_with("f16"));
        }
        // Only the first bytes of the file, to see whether it lists its tensors as a GGUF does.
        QVERIFY(bytesRead(*source) - before <= 4 * std::ssize(llamaCppRuntime().types));
    }

    void aPlannedGgufEncodesByItsOwnKeys() {
        Bench bench;
        const ModelPtr source = openLlama(bench);
        const auto planned = [&] {
            return fittingTokenizer(bench.job, planOf(bench, *source, quantizing("q8_0")).edited.model);
        };
        const TokenizerPtr tokenizer = planned();
        QCOMPARE(tokenizer->description(), "byte-level BPE (GGUF)");
        QCOMPARE(tokenizer->encode(bench.job, "abca"), (std::vector<TokenId>{2, 3, 0}));
        QVERIFY(tokenizer->encode(bench.job, "").empty());
        QVERIFY(tokenizer->textOf(9999).empty());
        QCOMPARE(planned(), tokenizer);
        writeTokenizer(bench, "other");
        QCOMPARE(planned()->textOf(3), "other");
    }

    void weightsKeepTheirPositionsAndAreNotEdited() {
        Bench bench;
        const ModelPtr source = openLlama(bench);
        const Model edited = planOf(bench, *source, {{}, Target::Gguf}).edited.model;
        QCOMPARE(edited.weights.size(), source->weights.size() + 1);
        QCOMPARE(edited.weights.back().name, "rope_freqs.weight");
        for (size_t index = 0; index < source->weights.size(); ++index) {
            const Weight& weight = edited.weights[index];
            QCOMPARE(weight.id, source->weights[index].id);
            QVERIFY(!isEdited(weight, source->weights[index]));
            QVERIFY(weight.values->key() == weight.reference->key());
        }
    }

    void aFallBackRecordsTheTypeThatWasWanted() {
        Bench bench;
        const Model edited = planOf(bench, *openLlama(bench), quantizing("q4_k_s")).edited.model;
        const auto typesOf = [&](const char* name) {
            return edited.require(name).wantedType + ">" + edited.require(name).writtenTypeName();
        };
        QCOMPARE(typesOf("blk.0.ffn_up.weight"), "q4_k>q5_0");
        QCOMPARE(typesOf("token_embd.weight"), "q6_k>q8_0");
        QCOMPARE(typesOf("blk.0.ffn_down.weight"), ">q4_k");
    }

    void theTokenizerIsConvertedOnceForEachVersionOfItsFile() {
        Bench bench;
        const ModelPtr source = openLlama(bench);
        const auto convert = [&] { return ggufTokenizerOf(bench.job, source->container, readConfig(*source), 12); };
        const auto first = convert();
        QCOMPARE(convert(), first);
        writeTokenizer(bench, "longer");
        const auto second = convert();
        const Json tokens = std::ranges::find(second->keys, "tokenizer.ggml.tokens", &Property::key)->whole();
        QCOMPARE(tokens[3].get<std::string>(), "longer");
        QCOMPARE(tokens[11].get<std::string>(), "[PAD11]");
    }

    void aGgufStaysOneUnlessTheRecipeRulesItOut() {
        Bench bench;
        const ModelPtr folder = openLlama(bench);
        const ExportPlan plan = planOf(bench, *folder, {{}, Target::Gguf});
        const std::string& header = plan.files.front().header;
        writeFile(bench.path("a.gguf"), header + std::string(static_cast<size_t>(plan.bytes()) - header.size(), '\0'));
        const ModelPtr source = openModel(bench.job, bench.path("a.gguf"));
        QCOMPARE(Recipe().targetFor(*source), Target::Gguf);
        QCOMPARE(quantizing("q8_0").targetFor(*source), Target::Gguf);
        QVERIFY(quantizing("nf4").targetFor(*source) != Target::Gguf);
        QCOMPARE((Recipe{{}, Target::Source, true}.targetFor(*source)), Target::Safetensors);
        VERIFY_FAILS((Recipe{{}, Target::Gguf, true}.targetFor(*source)), "no use for pruning masks");
    }

    void aNewKeyTakesTheTypeThatItsValueReadsAs() {
        Container container;
        GgufKeys keys(container.properties);
        for (const auto& [typed, type] :
             {std::pair{"7", 4}, {"-7", 5}, {"0.5", 6}, {"true", 7}, {"nan", 8}, {"7b", 8}, {"5000000000", 10}}) {
            keys.setTyped(typed, typed);
            QCOMPARE(int{container.properties.back().encoded().front()}, type);
        }
        VERIFY_FAILS(keys.setTyped("7", "4294967296"), "of type uint32");
        QCOMPARE(asSize(ggufValue(container, "7")), 7);
    }
};

REGISTER_TEST(GgufExportTest)
#include "test_gguf_export.moc"
