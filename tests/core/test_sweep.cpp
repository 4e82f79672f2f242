#include "support/engine.h"
#include "support/fixtures.h"

#include "base/system.h"
#include "edit/evaluated.h"
#include "study/sweep.h"
#include "study/tradeoff.h"

using namespace ws;
using namespace ws::test;

namespace {

constexpr std::string_view recited = "The ferry leaves the island at seven and comes back at five.";

} // namespace

class SweepTest : public QObject {
    Q_OBJECT

private slots:
    void sparsityVariesTheLastAmountOrANewStep() {
        const Step random{PruneStep{.amount = {int64_t{7}}, .method = PruneStep::Method::Random}};
        const Step pattern{PruneStep{.method = PruneStep::Method::WandaPattern}};
        const Step off{PruneStep(), false};
        const Step quantize{QuantizeStep()};
        Recipe recipe{{{PruneStep()}, random, pattern, off}};
        const SweepPoint point = sweepPoints(recipe, SweepAxis::Sparsity).at(3);
        std::get<PruneStep>(recipe.steps[1].edit).amount = Amount::parse("30%");
        QVERIFY(point.label == "30%" && point.amount == 0.3 && point.recipe == recipe);

        const Recipe added{{pattern, {PruneStep{.amount = {0.3}}}, quantize}};
        QVERIFY(sweepPoints({{pattern, quantize}}, SweepAxis::Sparsity).at(3).recipe == added);
    }

    void aSweepHoldsForItsOwnPointsAndNoOtherEdit() {
        const Recipe swept{{{QuantizeStep{.doubleQuant = true}}}};
        for (const SweepAxis axis : {SweepAxis::Sparsity, SweepAxis::Size}) {
            for (SweepPoint& point : sweepPoints(swept, axis)) {
                QVERIFY(isSameSweep(swept, point.recipe, axis));
                point.recipe.steps.insert(point.recipe.steps.begin(), {CastStep()});
                QVERIFY(!isSameSweep(swept, point.recipe, axis));
            }
        }
        QVERIFY(isSameSweep({}, {{{PruneStep{.amount = {0.37}}}}}, SweepAxis::Sparsity));
    }

    void pointsStreamInWithTheFiguresOfTheirRecipes() {
        SKIP_WITHOUT_ENGINE();
        Bench bench;
        const ModelPtr source = openModel(bench.job, sampleModelFolder());
        size_t reports = 0;
        const Sweep sweep = measureSweep(bench.job, *source, {}, SweepAxis::Size, recited, {},
                                         [&](const Sweep& soFar) { QCOMPARE(soFar.points.size(), reports++); });
        QCOMPARE(reports, sweep.pointCount + 1);
        for (const SweepPoint& point : sweep.points) {
            QCOMPARE(point.refusal, "");
            QCOMPARE(point.bytes, costOf(bench.job, *source, point.recipe, true).bytes);
        }
        const SweepPoint& last = sweep.points.back();
        const Model edited = modelToEvaluate(bench.job, *source, last.recipe, {}).model;
        const Evaluation direct = evaluate(bench.job, *source, &edited, recited, {});
        QCOMPARE(last.damage.perplexity.value, direct.edited.value_or(Damage()).perplexity.value);
        QVERIFY(sweep.points.front().damage.meanDivergence < last.damage.meanDivergence);
    }

    void sparsityIsMeasuredForThePreviewedTarget() {
        SKIP_WITHOUT_ENGINE();
        Bench bench;
        const ModelPtr source = openModel(bench.job, sampleModelFolder());
        const Sweep sweep =
            measureSweep(bench.job, *source, {}, SweepAxis::Sparsity, recited, {}, nullptr, Target::Gguf);
        const SweepPoint& point = sweep.points.back();
        QVERIFY(point.recipe.target == Target::Source);
        QCOMPARE(
            point.bytes,
            planExport(applyRecipe(bench.job, *source, {point.recipe.steps, Target::Gguf}, cpuBackend()), Target::Gguf)
                .bytes());
    }

    void aTypeThatCannotBeTakenGivesItsReasonAndABadTextFailsAll() {
        SKIP_WITHOUT_ENGINE();
        Bench bench;
        const ModelPtr source = openModel(bench.job, sampleModelFolder());
        // Only llama.cpp quantizes an embedding.
        const Recipe recipe{{{QuantizeStep{"q8_0", {{"model.embed_tokens"}, {}}}}}};
        const Sweep sweep = measureSweep(bench.job, *source, recipe, SweepAxis::Size, recited, {});
        QCOMPARE(sweep.points.front().refusal, "");
        VERIFY_CONTAINS(QString::fromStdString(sweep.points.back().refusal), "model.embed_tokens");
        QVERIFY(!errorOf([&] { measureSweep(bench.job, *source, {}, SweepAxis::Size, "", {}); }).isEmpty());
    }
};

REGISTER_TEST(SweepTest)
#include "test_sweep.moc"
