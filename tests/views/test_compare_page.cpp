#include "views/driver.h"

#include "plots/heatmap_plot.h"
#include "plots/line_plot.h"

#include <QAbstractButton>

using namespace ws;
using namespace ws::test;

class ComparePageTest : public WindowTest {
    Q_OBJECT

    float shownAt(int64_t row, int64_t column) {
        return find<HeatmapPlot>()->heatmapPicture().map->cellAt(row, column)->peak;
    }

private Q_SLOTS:
    void changesAreRankedAndShown() {
        const TensorPtr ones = tensorOf({2, 2}, {1, 1, 1, 1});
        writeSafetensors(bench().job, bench().path("tuned.safetensors"),
                         {{"module.little.weight", tensorOf({2, 2}, {1, 1, 1, 1.5})},
                          {"module.much.weight", tensorOf({2, 2}, {1, 4, 1, 1})},
                          {"module.same.weight", ones},
                          {"module.new.weight", ones}});
        open({{"little.weight", ones}, {"much.weight", ones}, {"same.weight", ones}});
        type("tensorSearch", "much");
        press("Ctrl+D");
        type("comparePath", pathOf("tuned.safetensors") + "\r");
        QCOMPARE(column("changes", 1), (QStringList{"changed", "changed", "added"}));
        VERIFY_CONTAINS(text("tensorTitle"), "much.weight");
        QCOMPARE(shownAt(0, 1), 3.0F);
        click("showAfter");
        QCOMPARE(shownAt(0, 1), 4.0F);
        click("showDifference");
        clickCell("changes", 1);
        QCOMPARE(shownAt(1, 1), 0.5F);
        clickHeader("changes", 3);
        QCOMPARE(column("changes", 3), (QStringList{"0.5", "3", ""}));

        click("showSame");
        type("changeSearch", "same");
        QCOMPARE(column("changes", 1), QStringList{"same"});
        type("changeSearch", "");
        click("swapSides");
        QCOMPARE(text("compareDirection"), "tuned.safetensors  →  m.safetensors");
        QCOMPARE(shownAt(0, 1), -3.0F);
        QCOMPARE(column("changes", 1).back(), "removed");
        press("F5");
        QVERIFY(find("changes")->isVisible());
        QCOMPARE(shownAt(0, 1), -3.0F);
    }

    void aBadPathIsAnErrorInPlaceAndADropCompares() {
        open({{"a.weight", normalTensor({2, 2}, 1)}});
        click("pageCompare");
        type("comparePath", pathOf("missing") + "\r");
        VERIFY_CONTAINS(text("compareError"), "missing");
        drop(*model().pageWidget(), pathOf("m.safetensors"));
        QVERIFY(!find("compareError")->isVisible());
        QCOMPARE(column("changes", 1), QStringList{"same"});
    }

    void anAdapterIsShownAgainstItsBase() {
        writeSafetensors(bench().job, bench().path("base/model.safetensors"),
                         {{"fc.weight", tensorOf({2, 2}, {1, 1, 1, 1})}});
        writeFile(bench().path("lora/adapter_config.json"),
                  jsonText({{"peft_type", "LORA"},
                            {"r", 1},
                            {"lora_alpha", 4},
                            {"base_model_name_or_path", bench().path("base")}}));
        writeSafetensors(bench().job, bench().path("lora/adapter_model.safetensors"),
                         {{"base_model.model.fc.lora_A.weight", tensorOf({1, 2}, {1, 2})},
                          {"base_model.model.fc.lora_B.weight", tensorOf({2, 1}, {3, 5})}});
        open(bench().path("lora"));
        click("pageCompare");
        click("compareBase");
        QCOMPARE(text("tensorTitle"), "fc.weight");
        QCOMPARE(shownAt(1, 1), 4 * 5 * 2.0F);
    }

    void aRunIsFollowedToWhereItDiverged() {
        for (const auto& [step, value] : {std::pair{"50", 1.0F}, {"100", 1.5F}, {"150", NAN}}) {
            writeSafetensors(bench().job, bench().path("run/checkpoint-" + std::string(step) + "/model.safetensors"),
                             {{"a.weight", tensorOf({1, 2}, {1, 1})}, {"b.weight", tensorOf({1, 2}, {1, value})}});
        }
        open(bench().path("run"));
        click("pageCompare");
        click("followRun");
        VERIFY_CONTAINS(text("runSummary"), "150");
        pick("runMeasure", "Max");
        const LinePlot::Series line = find<LinePlot>("runPlot")->series().back();
        QCOMPARE(line.name, "b.weight");
        QCOMPARE(line.x, (std::vector<double>{50, 100, 150}));
        QCOMPARE(line.y, (std::vector<double>{1, 1.5, 1}));
        find("runPlot")->setFocus();
        for (const char* key : {"Right", "Right", "Return"}) {
            press(key);
        }
        QCOMPARE(shownAt(0, 1), 0.5F);
    }

    void aStoppedComparisonKeepsTheOneBefore() {
        writeSafetensors(bench().job, bench().path("other.safetensors"), {{"w", normalTensor({1024, 1024}, 2)}});
        open({{"w", normalTensor({1024, 1024}, 1)}});
        click("pageCompare");
        type("comparePath", pathOf("other.safetensors") + "\r");
        const QString direction = text("compareDirection");
        find<QAbstractButton>("swapSides")->click();
        find<QAbstractButton>("stopCompare")->click();
        settle();
        QVERIFY(find("changes")->isVisible());
        QCOMPARE(text("compareDirection"), direction);
    }
};

REGISTER_TEST(ComparePageTest)
#include "test_compare_page.moc"
