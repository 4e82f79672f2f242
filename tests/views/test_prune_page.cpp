#include "views/driver.h"

#include "common/widgets.h"
#include "plots/ranking_plot.h"
#include "support/engine.h"

using namespace ws;
using namespace ws::test;

class PrunePageTest : public WindowTest {
    Q_OBJECT

    const NarrowStep& step() { return std::get<NarrowStep>(document().recipe().steps.front().edit); }

private Q_SLOTS:
    void theUnitsAreRankedChosenAndMeasured() {
        SKIP_WITHOUT_ENGINE();
        open(sampleModelFolder());
        click("pagePrune");
        const auto* methods = find<Picker>("pruneUnits");
        QCOMPARE(methods->count(), 3);
        QCOMPARE(methods->currentText(), "MLP channels");
        QVERIFY(document().recipe().steps.empty());
        click("rankUnits");
        QTRY_VERIFY_WITH_TIMEOUT(text("prunedDamage").startsWith("Measured: KL"), patience);
        const QString quarter = text("prunedParameters");
        const double estimate = text("prunedEstimate").chopped(1).toDouble();
        type("unitsAmount", "50%\r");
        QVERIFY(text("prunedParameters") != quarter && text("prunedEstimate").chopped(1).toDouble() > estimate);

        pick("pruneUnits", "Layers");
        QCOMPARE(document().plan()->edited.removals.parts.front(), "2 of the 4 layers");
        const auto choose = [&](size_t rank) {
            clickAt("pruneRanking", find<RankingPlot>()->boxOf(0, rank).center().toPoint());
        };
        choose(3);
        QCOMPARE(step().removed.size(), 1U);
        const std::string name = "model.layers." + step().removed.front() + ".mlp.up_proj.weight";
        const std::vector<Weight>& weights = document().plan()->edited.model.weights;
        QVERIFY(std::ranges::find(weights, name, &Weight::id)->isDropped);
        choose(3);
        QVERIFY(step().removed.empty());
    }

    void theButtonTakesTheBestMethodThatApplies() {
        SKIP_WITHOUT_ENGINE();
        open(sampleModelFolder());
        click("recipeToggle");
        click("addPrune");
        QCOMPARE(step(), NarrowStep());
        open({{"a.weight", tensorOf({2, 2}, std::vector<float>{1, 2, 3, 4})}});
        click("pagePrune");
        QVERIFY(!find("rankUnits")->isEnabled());
        QVERIFY(std::holds_alternative<PruneStep>(document().newPruning()));
    }
};

REGISTER_TEST(PrunePageTest)
#include "test_prune_page.moc"
