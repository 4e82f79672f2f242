#include "support/fixtures.h"

#include "base/system.h"
#include "study/sparing.h"
#include "study/tradeoff.h"

#include <cmath>

using namespace ws;
using namespace ws::test;

Q_DECLARE_METATYPE(ws::Recipe)

namespace {

using Names = std::vector<std::string>;

PartDamage partOf(const Model& model, const std::string& prefix, std::optional<int64_t> layer) {
    PartDamage part{prefix, layer, {}, {}};
    for (size_t index = 0; index < model.weights.size(); ++index) {
        if (model.weights[index].id.starts_with(prefix) && model.weights[index].values->shape().size() == 2) {
            part.weights.push_back(index);
        }
    }
    return part;
}

/// The matrices whose values differ from the source's, whatever their layout.
std::set<size_t> alteredBy(Job& job, const Model& source, const Recipe& recipe) {
    const Model edited = applyRecipe(job, source, recipe, cpuBackend()).model;
    std::set<size_t> altered;
    for (size_t index = 0; index < source.weights.size(); ++index) {
        if (const Weight& weight = edited.weights[index];
            !weight.isDropped && floatsOf(job, *weight.values) != floatsOf(job, *weight.reference)) {
            altered.insert(index);
        }
    }
    return altered;
}

} // namespace

class SparingTest : public QObject {
    Q_OBJECT

private slots:
    void sparedWeightsAreUneditedAndTheRestStayEdited_data() {
        QTest::addColumn<Recipe>("recipe");
        const Step prune{PruneStep()};
        const Step dropFirst{DropLayersStep{"0"}};
        const Step gguf{QuantizeStep{"q8_0"}};
        QTest::newRow("pruned") << Recipe{{prune}};
        QTest::newRow("pruned and packed") << Recipe{{prune, {QuantizeStep{"nf4"}}}};
        QTest::newRow("pruned for llama.cpp") << Recipe{{prune, gguf}};
        QTest::newRow("renumbered between") << Recipe{{prune, dropFirst, {PruneStep{.amount = {0.2}}}, gguf}};
        QTest::newRow("renamed to a glob") << Recipe{{{RenameStep{"model.layers.2", "[a]*.7"}}, prune}};
    }

    void sparedWeightsAreUneditedAndTheRestStayEdited() {
        QFETCH(Recipe, recipe);
        Bench bench;
        const ModelPtr source = openModel(bench.job, sampleModelFolder());
        const PartDamage part = partOf(*source, "model.layers.2.", 2);
        std::set<size_t> expected = alteredBy(bench.job, *source, recipe);
        QCOMPARE(part.weights.size(), 7U);
        for (const size_t index : part.weights) {
            QCOMPARE(expected.erase(index), 1U);
        }
        const Spared spared = spareParts(bench.job, *source, recipe, {&part, 1});
        QCOMPARE(alteredBy(bench.job, *source, spared.recipe), expected);
        QCOMPARE(spared.warnings, Names());
        QVERIFY(spareParts(bench.job, *source, spared.recipe, {&part, 1}).recipe == spared.recipe);
    }

    void aLayerTakesOneGlobThatOutlivesAChangeOfType() {
        Bench bench;
        const ModelPtr source = openModel(bench.job, sampleModelFolder());
        const std::array parts{partOf(*source, "model.layers.1.", 1), partOf(*source, "model.embed_tokens", {})};
        const Recipe recipe = spareParts(bench.job, *source, {{{QuantizeStep{"q4_0"}}}}, parts).recipe;
        QCOMPARE(recipe.quantization()->selection.skip, Names({"model.layers.1", "model.embed_tokens.weight"}));
        for (const char* type : {"q4_0", "nf4"}) {
            const auto altered = alteredBy(bench.job, *source, withQuantization(recipe, requireQuantizationType(type)));
            QCOMPARE(altered.size(), 21U);
        }
    }

    void aStepLeftWithNothingIsSwitchedOffAndOneThatCannotSkipIsNamed() {
        Bench bench;
        const ModelPtr source = openModel(bench.job, sampleModelFolder());
        const PartDamage part = partOf(*source, "model.layers.1.", 1);
        const Recipe recipe{{{PruneStep{.selection = {{"model.layers.1"}, {}}}}, {CastStep{DType::F16}}}};
        const Spared spared = spareParts(bench.job, *source, recipe, {&part, 1});
        QVERIFY(!spared.recipe.steps[0].enabled && spared.recipe.steps[1] == recipe.steps[1]);
        QCOMPARE(spared.warnings.size(), 1U);
        VERIFY_CONTAINS(QString::fromStdString(spared.warnings[0]), recipe.steps[1].summary().c_str());
    }

    void theWorstComeFirst() {
        std::vector<PartDamage> parts(4);
        parts[0].damage.meanDivergence = 0.1;
        parts[1].damage.meanDivergence = 0.3;
        parts[2].damage.meanDivergence = std::nan("");
        QCOMPARE(worstFirst(parts), std::vector<size_t>({2, 1, 0, 3}));
    }
};

REGISTER_TEST(SparingTest)
#include "test_sparing.moc"
