#include "support/fixtures.h"

#include "analysis/statistics/samples.h"
#include "base/system.h"
#include "export/forecast.h"
#include "export/loading.h"
#include "export/verify.h"
#include "export/writer.h"
#include "model/counts.h"
#include "study/tradeoff.h"

using namespace ws;
using namespace ws::test;

namespace {

ExportPlan quantizedPlanOf(Bench& bench, const Model& source, const Recipe& recipe) {
    return planExport(applyRecipe(bench.job, source, recipe, cpuBackend()), recipe.targetFor(source));
}

ModelPtr openMatrix(Bench& bench, const TensorPtr& matrix) {
    writeSafetensors(bench.job, bench.path("in.safetensors"),
                     {{"fc.weight", matrix}, {"fc.bias", normalTensor({8}, 2)}});
    return openModel(bench.job, bench.path("in.safetensors"));
}

} // namespace

class QuantizeTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void everyTypeWritesWhatItsCostSaid() {
        Bench bench;
        const ModelPtr source = openModel(bench.job, sampleModelFolder());
        for (const QuantizationType* type : distinctQuantizationTypes()) {
            const Recipe recipe = withQuantization({}, *type);
            const Cost estimate = costOf(bench.job, *source, recipe, true);
            const Cost exact = costOf(bench.job, *source, recipe, false);
            QVERIFY2(exact.refusal.empty(), exact.refusal.c_str());
            QVERIFY2(std::abs(estimate.rmse - exact.rmse) <= 0.1 * exact.rmse, std::string(type->name).c_str());
            const fs::path output = bench.path(std::string(type->name) + (runtimeOf(*type).needsGguf ? ".gguf" : ""));
            const ExportPlan plan = quantizedPlanOf(bench, *source, recipe);
            writeExport(bench.job, *source, plan, output, false);
            const ModelPtr reopened = openModel(bench.job, output);
            QCOMPARE(weightFileBytes(*reopened), estimate.bytes);
            for (const Weight& weight : plan.edited.model.weights) {
                if (weight.packing) {
                    QVERIFY2(floatsOf(bench.job, *reopened->require(weight.name).values) ==
                                 floatsOf(bench.job, *weight.values),
                             std::string(type->name).c_str());
                }
            }
        }
    }

    void theLevelsAreThoseOfSomeGroup() {
        Bench bench;
        const ModelPtr source = openModel(bench.job, sampleModelFolder());
        for (const QuantizationType* type : distinctQuantizationTypes()) {
            const Model edited = quantizedPlanOf(bench, *source, withQuantization({}, *type)).edited.model;
            const auto packed =
                std::ranges::find_if(edited.weights, [](const Weight& weight) { return weight.packing != nullptr; });
            if (packed == edited.weights.end()) {
                continue;
            }
            const Levels levels = typicalLevels(bench.job, *packed);
            const std::vector<float> values = floatsOf(bench.job, *packed->values);
            const auto isLevel = [&](float value) { return std::ranges::binary_search(levels.values, value); };
            bool isFound = false;
            for (int64_t first = 0; levels.group > 0 && first + levels.group <= std::ssize(values);
                 first += levels.group) {
                isFound =
                    isFound || std::all_of(values.begin() + first, values.begin() + first + levels.group, isLevel);
            }
            QVERIFY2(isFound, std::string(type->name).c_str());
        }
    }

    void anEstimateReadsLittle() {
        Bench bench;
        const ModelPtr source = openMatrix(bench, normalTensor({1024, 1024}, 1));
        const int64_t before = bytesRead(*source);
        QVERIFY(costOf(bench.job, *source, {{{QuantizeStep()}}}, true).isEstimate);
        QVERIFY(bytesRead(*source) - before < weightFileBytes(*source) / 20);
    }

    void lostZerosAreTold() {
        Bench bench;
        const ModelPtr source = openModel(bench.job, sampleModelFolder());
        for (const auto& [type, keepsZeros] : {std::pair{"nf4", true},
                                               {"int8", true},
                                               {"w4a16", true},
                                               {"fp8", true},
                                               {"q4_0", true},
                                               {"q8_0", true},
                                               {"q4_1", false},
                                               {"iq4_nl", false}}) {
            const Model edited =
                quantizedPlanOf(bench, *source, {{{PruneStep{{0.5}}}, {QuantizeStep{type}}}}).edited.model;
            const Outcome outcome = previewExport(bench.job, *source, edited, Coverage::EditedWeights);
            QCOMPARE(outcome.alteredTotal.lostZeros == 0, keepsZeros);
            QCOMPARE(outcome.warnings.size(), keepsZeros ? 0U : 1U);
        }
    }

    void aWrongFileIsNoticed() {
        Bench bench;
        const ModelPtr source = openMatrix(bench, normalTensor({8, 64}, 1));
        const ExportPlan plan = quantizedPlanOf(bench, *source, {{{QuantizeStep()}}});
        const fs::path output = bench.path("out.safetensors");
        writeExport(bench.job, *source, plan, output, false);
        const std::string good = readTextFile(output);
        const auto verify = [&](const std::string& bytes) {
            writeFile(output, bytes);
            verifyExport(bench.job, plan, {output}, output);
        };
        verify(good);
        for (const ExportPlan::Placement& placement : plan.placements) {
            for (const int64_t offset : placement.offsets) {
                std::string bad = good;
                bad[static_cast<size_t>(offset)] ^= 1;
                VERIFY_FAILS(verify(bad), "has other values");
            }
        }
        VERIFY_FAILS(verify(good + " "), "bytes in place of");
        VERIFY_FAILS(verify(std::string(good).replace(good.find("fc.bias"), 2, "xx")), "'fc.bias' is missing");
    }

    void aLoadingLineQuotesItsPath() {
        Bench bench;
        const ModelPtr source = openModel(bench.job, sampleModelFolder());
        const auto lineFor = [&](const char* type, const char* path) {
            return loadingLines(quantizedPlanOf(bench, *source, {{{QuantizeStep{type}}}}), path).back().line;
        };
        QCOMPARE(lineFor("q8_0", "it's $x.gguf"), "llama-cli -m 'it'\\''s $x.gguf'");
        QCOMPARE(lineFor("fp8", "-out"), "vllm serve ./-out");
        QCOMPARE(lineFor("nf4", "a\"b"), "transformers.AutoModelForCausalLM.from_pretrained(\"a\\\"b\")");
    }

    void aMixIsNotNamedByItsBaseTypeAlone() {
        const QuantizeStep mix{.type = "q8_0", .tensorTypes = {{"a", "q4_0"}, {"b", "q4_0"}, {"c", "q8_0"}}};
        QCOMPARE(mix.summary(), "Quantize to Q8_0 and 1 other type");
    }

    void optionsThatATypeLacksAreRefused() {
        VERIFY_FAILS(QuantizeStep{"q9"}.validate(), "q4_k_m");
        VERIFY_FAILS((QuantizeStep{.type = "q4_0", .blockSize = 64}.validate()), "no block size");
        VERIFY_FAILS((QuantizeStep{.blockSize = 48}.validate()), "no blocks of 48");
        VERIFY_FAILS((QuantizeStep{.type = "int8", .doubleQuant = true}.validate()), "double quantization");
        VERIFY_FAILS((QuantizeStep{.tensorTypes = {{"*", "fp4"}}}.validate()), "only one type");
        VERIFY_FAILS((QuantizeStep{.type = "q4_0", .tensorTypes = {{"*", "nf4"}}}.validate()), "cannot be nf4");
    }
};

REGISTER_TEST(QuantizeTest)
#include "test_quantize.moc"
