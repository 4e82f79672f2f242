#include "views/driver.h"

#include "base/system.h"
#include "base/text.h"
#include "common/table.h"
#include "tensors/tree_model.h"

#include <QApplication>
#include <QClipboard>
#include <QLabel>
#include <QTreeWidget>

using namespace ws;
using namespace ws::test;

class TensorsPageTest : public WindowTest {
    Q_OBJECT

    QTreeView& tree() { return *find<QTreeView>("tensorTree"); }

    QStringList leaves(const QModelIndex& parent = {}) {
        const auto* rows = static_cast<TensorTreeModel*>(tree().model());
        QStringList names;
        for (int row = 0; row < rows->rowCount(parent); ++row) {
            const QModelIndex index = rows->index(row, 0, parent);
            names += rows->weightAt(index) ? QStringList{rows->fullTextAt(index).c_str()} : leaves(index);
        }
        return names;
    }

    void openLayers() {
        open({{"h.10.fc.weight", tensorOf({2, 2}, {1, -1, 1, -1})},
              {"h.10.fc.bias", tensorOf({2}, {0, NAN})},
              {"h.2.fc.weight", tensorOf({2, 3}, {3, -3, 3, -3, 3, -3}, DType::BF16)},
              {"h.2.norm.weight", tensorOf({3}, {1, 1, 1}, DType::F16)}});
        click("pageTensors");
        finishScan();
    }

private Q_SLOTS:
    void theTreeIsInNaturalOrderWithCountsRolledUp() {
        openLayers();
        QCOMPARE(leaves(), (QStringList{"h.2.fc.weight", "h.2.norm.weight", "h.10.fc.bias", "h.10.fc.weight"}));
        QCOMPARE(column("tensorTree", TensorTreeModel::ParametersColumn), QStringList{"15"});
        QCOMPARE(column("tensorTree", TensorTreeModel::ShapeColumn), QStringList{"4 tensors"});
        QCOMPARE(column("tensorTree", TensorTreeModel::columnOf(Measure::NonFinite)), QStringList{"1"});
    }

    void markupInACellIsPaintedAsText() {
        const auto painted = [](const std::string& text) {
            Table table("names", "Names");
            table.setItems({{"Name", 200, [text](size_t item) { return item == 1 ? text : ""; }}}, {0, 1});
            return table.grab().toImage();
        };
        QCOMPARE(painted("<i>a</i>"), painted("<i>a</i>"));
        QVERIFY(painted("<i>a</i>") != painted("<em>a</em>"));
    }

    void aFilterTakesNamesGlobsShapesTypesAndRoles() {
        openLayers();
        for (const auto& [filter, expected] : std::map<QString, QString>{{"NORM", "h.2.norm.weight"},
                                                                         {"h.1*.weight", "h.10.fc.weight"},
                                                                         {"2x3", "h.2.fc.weight"},
                                                                         {"type:f16", "h.2.norm.weight"},
                                                                         {"role:bias", "h.10.fc.bias"},
                                                                         {"fc -weight", "h.10.fc.bias"}}) {
            type("tensorSearch", filter);
            QCOMPARE(leaves(), QStringList{expected});
        }
        VERIFY_CONTAINS(text("matchCount"), "1 tensor  ·  3 parameters");
        type("tensorSearch", "nothing");
        QCOMPARE(text("matchCount"), "No tensor matches.");
        type("tensorSearch", "");
        QCOMPARE(leaves().size(), 4);
    }

    void aStatisticSortsCopiesAndSaves() {
        openLayers();
        const int deviation = TensorTreeModel::columnOf(Measure::Deviation);
        clickHeader("tensorTree", deviation);
        clickHeader("tensorTree", deviation);
        QCOMPARE(column("tensorTree", deviation), (QStringList{"3", "1", "0", "0"}));
        clickCell("tensorTree", 1, deviation);
        press("Ctrl+C");
        QCOMPARE(QApplication::clipboard()->text(), "1");
        clickCell("tensorTree", 0);
        press("Ctrl+C");
        QCOMPARE(QApplication::clipboard()->text(), "h.2.fc.weight");

        willChooseFile(pathOf("table"));
        trigger("Save table");
        QTRY_VERIFY(fs::exists(bench().path("table.csv")));
        const QStringList lines = QString::fromStdString(readTextFile(bench().path("table.csv"))).split("\r\n");
        QCOMPARE(lines.size(), 6);
        VERIFY_CONTAINS(lines[1], "\"h.2.fc.weight\",\"[2, 3]\",\"bfloat16\",linear,6,12,-3,3,0,3,");
        press("Return");
        QCOMPARE(model().page(), ModelPage::Page::Tensor);
    }

    void theScanCanBeStoppedAndResumed() {
        writeSafetensors(bench().job, bench().path("m.safetensors"), {{"w", normalTensor({2048, 1024}, 1)}});
        const int deviation = TensorTreeModel::columnOf(Measure::Deviation);
        {
            const HeldWorkers held(bench().job);
            open(bench().path("m.safetensors"));
            click("pageTensors");
            click("stopScan");
        }
        settle();
        QCOMPARE(column("tensorTree", deviation), QStringList{""});
        click("stopScan");
        finishScan();
        QVERIFY(std::abs(column("tensorTree", deviation).front().toDouble() - 0.05) < 0.001);
        QVERIFY(!find("stopScan")->isVisible());
    }

    void namesFromAFileStayText() {
        open({{"<b>w</b>\x1b", normalTensor({2, 2}, 1)}, {"=1+1", normalTensor({2}, 1)}});
        click("pageValues");
        QCOMPARE(text("tensorTitle"), "<b>w</b>\\x1b");
        QCOMPARE(find<QLabel>("tensorTitle")->textFormat(), Qt::PlainText);
        VERIFY_CONTAINS(tree().model()->index(0, 0).data(Qt::ToolTipRole).toString(), "&lt;b&gt;");
        willChooseFile(pathOf("table"));
        trigger("Save table");
        QTRY_VERIFY(fs::exists(bench().path("table.csv")));
        VERIFY_CONTAINS(QString::fromStdString(readTextFile(bench().path("table.csv"))), "'=1+1");
    }

    void packedWeightsCanBeShownAsStored() {
        open({{"fc.weight", memoryTensor(DType::I8, {1, 2}, "\x7f\x01")}, {"fc.SCB", tensorOf({1}, {254})}});
        click("pageValues");
        QCOMPARE(text("tensorMax"), "254");
        click("asStored");
        QCOMPARE(text("tensorTitle"), "fc.weight");
        QCOMPARE(text("tensorMax"), "127");
        QCOMPARE(text("tensorCount"), "2");
        QCOMPARE(text("totalParameters"), "2");
        open(sampleModelFolder());
        QVERIFY(!find("asStored")->isVisible());
    }

    void anAdapterTakesItsBaseAndModulesCanBeFrozen() {
        const ModelPtr base = openModel(bench().job, sampleModelFolder());
        const std::string module = "model.layers.0.self_attn.q_proj";
        const Shape shape = base->require(module + ".weight").values->shape();
        writeSafetensors(bench().job, bench().path("lora/adapter_model.safetensors"),
                         {{"base_model.model." + module + ".lora_A.weight", normalTensor({2, shape[1]}, 1)},
                          {"base_model.model." + module + ".lora_B.weight", normalTensor({shape[0], 2}, 2)}});
        writeFile(bench().path("lora/adapter_config.json"),
                  jsonText({{"base_model_name_or_path", sampleModelFolder()}}));
        const int64_t added = 2 * (shape[0] + shape[1]);
        open(bench().path("lora"));
        QCOMPARE(number("totalParameters"), added);
        click("pageValues");
        click("recipeToggle");
        trigger("Prune single weights");
        click("attachNamedBase");
        QCOMPARE(number("totalParameters"), added + countParameters(*base).total);
        QCOMPARE(number("trainableParameters"), added);
        QCOMPARE(text("tensorZeros"), formatPercent(Amount{0.2}.of(2 * shape[1]), 2 * shape[1]).c_str());

        click("pageTensors");
        clickCell("tensorTree", 0, TensorTreeModel::TrainsColumn);
        QCOMPARE(number("trainableParameters"), number("totalParameters"));
        VERIFY_CONTAINS(captionOf("trainableParameters"), "as chosen");
        press("Space");
        QVERIFY(number("trainableParameters") < number("totalParameters"));
        click("resetTraining");
        QCOMPARE(number("trainableParameters"), added);

        click("showBreakdown");
        click("byModule");
        QTRY_COMPARE(find<QTreeWidget>("breakdownTable")->findItems("lora_", Qt::MatchContains).size(), 2);
        click("closeBreakdown");
        click("detachBase");
        QCOMPARE(number("totalParameters"), added);
    }
};

REGISTER_TEST(TensorsPageTest)
#include "test_tensors_page.moc"
