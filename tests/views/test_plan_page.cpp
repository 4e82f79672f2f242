#include "views/driver.h"

#include "base/system.h"
#include "hardware/cpu.h"
#include "model/counts.h"
#include "model/dimensions.h"
#include "plan/memory_bars.h"

#include <QSpinBox>

using namespace ws;
using namespace ws::test;

class PlanPageTest : public WindowTest {
    Q_OBJECT

    const std::vector<MemoryBars::Bar>& bars(const char* name) const { return find<MemoryBars>(name)->bars(); }
    /// The system's memory comes last, whatever GPUs there are.
    MemoryUse use() const { return bars("planDevices").back().use; }
    const Model& opened() const { return *document().opened()->model; }

    void openSample() const {
        open(sampleModelFolder());
        press("Ctrl+9");
    }

private Q_SLOTS:
    void theCacheFollowsTheContextAndEachDeviceIsJudged() {
        openSample();
        QCOMPARE(find<QSpinBox>("planContext")->value(), statedDimensions(opened()).at(Dimension::Context));
        QCOMPARE(use().weights, parameterBytes(opened()));
        QCOMPARE(bars("planDevices").back().capacity, detectCpu().memoryBytes);
        QCOMPARE(bars("planDevices").back().verdict, "Fits");
        VERIFY_CONTAINS(text("planNotes"), "leaves out activations");

        type("planContext", "10\r");
        const int64_t ofTen = use().cache;
        QVERIFY(ofTen > 0);
        QCOMPARE(bars("planVariants").back().title, "40 tokens");
        QCOMPARE(bars("planVariants").back().use.cache, 4 * ofTen);
        type("planBatch", "3\r");
        QCOMPARE(use().cache, 3 * ofTen);
        pick("planCacheType", "fp8");
        QCOMPARE(use().cache, 3 * ofTen / 2);
        QVERIFY(!find("planWarnings")->isVisible());

        type("planMemory", "24GB\r");
        QCOMPARE(find<QSpinBox>("planMemory")->value(), 24);
        type("planContext", "8k\r");
        QCOMPARE(find<QSpinBox>("planContext")->value(), 8192);
        type("planContext", "10\r");
        type("planMemory", "1\r");
        QCOMPARE(bars("planDevices").front().verdict, "Fits");
        type("planContext", "50000000\r");
        QCOMPARE(bars("planDevices").front().verdict, "Does not fit");
        VERIFY_CONTAINS(bars("planDevices").front().detail, "would fit");
        VERIFY_CONTAINS(text("planWarnings"), "longer than");
    }

    void trainingAddsStateAndALoraGivesPeftsLine() {
        openSample();
        click("planTrain");
        QCOMPARE(use().cache, 0);
        QCOMPARE(use().gradients, use().weights);
        QCOMPARE(use().optimizer, 2 * use().weights);
        QCOMPARE(bars("planVariants").back().use.optimizer, 0);
        pick("planOptimizer", "SGD with momentum");
        QCOMPARE(use().optimizer, use().weights);

        click("planLora");
        const int64_t trainable = use().gradients / 4;
        QVERIFY(text("planLoraLine").startsWith(("trainable params: " + formatCount(trainable) + " ||").c_str()));
        type("planRank", "16\r");
        QCOMPARE(use().gradients / 4, 2 * trainable);
        type("planTargets", "<b>nothing\r");
        VERIFY_CONTAINS(text("planProblem"), "<b>nothing; choose among");
        QVERIFY(!find("planTotal")->isVisible());
    }

    void degreesGiveStagesOrTheReason() {
        openSample();
        const int64_t undivided = use().weights;
        type("planPipelineDegree", "3\r");
        VERIFY_CONTAINS(text("planProblem"), "4 layers are not divisible");
        type("planPipelineDegree", "2\r");
        QVERIFY(!find("planProblem")->isVisible());
        QCOMPARE(bars("planStages").size(), 2U);
        QVERIFY(bars("planStages").front().use.weights < undivided);
        type("planTensorDegree", "7\r");
        VERIFY_CONTAINS(text("planProblem"), "attention heads are not divisible");
    }

    void itFollowsTheRecipe() {
        openSample();
        const MemoryUse before = use();
        click("recipeToggle");
        click("addQuantize");
        QVERIFY(use().weights < before.weights);
        QCOMPARE(use().weights, parameterBytes(document().plan()->edited.model));
        VERIFY_CONTAINS(text("planCaption"), "after the recipe");
        pick("quantizeType", "Q8_0,");
        QCOMPARE(use().weights, parameterBytes(document().plan()->edited.model));
        QCOMPARE(use().cache, before.cache);
        click("planTrain");
        VERIFY_CONTAINS(text("planProblem"), "no gradients");
        click("planLora");
        const QString line = text("planLoraLine");
        QVERIFY(find("planLoraLine")->isVisible());
        document().undoStack().setIndex(0);
        settle();
        QCOMPARE(text("planLoraLine"), line);
        click("planRun");
        QCOMPARE(use().weights, before.weights);
    }

    void aCacheThatCannotBeDerivedGivesNoVerdict() {
        open({{"fc.weight", normalTensor({4, 5}, 1)}});
        click("pagePlan");
        QVERIFY(text("planTotal").startsWith("At least"));
        QCOMPARE(text("plan_cache"), "Unknown");
        QCOMPARE(bars("planDevices").back().verdict, "Cannot tell");
        QVERIFY(!find("planContext")->isEnabled());
    }

    void trainingCountsActivationsAndSharding() {
        openSample();
        click("planTrain");
        type("planContext", "64\r");
        type("planMemory", "1\r");
        const MemoryUse one = use();
        QCOMPARE(bars("planDevices").front().verdict, "Fits");
        type("planBatch", "2000\r");
        QCOMPARE(use().activations, 2000 * one.activations);
        QCOMPARE(bars("planDevices").front().verdict, "Does not fit");
        const MemoryUse checkpointed = bars("planSavings").back().use;
        click("planCheckpointing");
        QCOMPARE(use().activations, checkpointed.activations);
        QVERIFY(checkpointed.activations < 1000 * one.activations);

        type("planDataDegree", "4\r");
        pick("planSharding", "FSDP");
        const MemoryUse rank = bars("planDevices").front().use;
        QVERIFY(rank.weights == one.weights / 4 && rank.optimizer == one.optimizer / 4 && rank.gathered > 0);
        QCOMPARE(bars("planSavings").back().detail, "as planned");

        open({{"fc.weight", normalTensor({4, 5}, 1)}});
        click("pagePlan");
        click("planTrain");
        QCOMPARE(text("plan_activations"), "Unknown");
        QCOMPARE(bars("planDevices").back().verdict, "Cannot tell");
    }
};

REGISTER_TEST(PlanPageTest)
#include "test_plan_page.moc"
