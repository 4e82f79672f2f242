#include "views/driver.h"

#include "base/system.h"
#include "plots/line_plot.h"
#include "plots/treemap_plot.h"

#include <QApplication>
#include <QClipboard>

using namespace ws;
using namespace ws::test;

class OverviewPageTest : public WindowTest {
    Q_OBJECT

    void open(const fs::path& path) {
        WindowTest::open(path);
        click("pageOverview");
    }
    void open(const std::map<std::string, TensorPtr>& tensors, const std::string& name = "m.safetensors") {
        WindowTest::open(tensors, name);
        click("pageOverview");
    }
    Box boxOf(const QString& name) {
        const auto* treemap = find<TreemapPlot>();
        const auto tile = std::ranges::find(treemap->tiles(), name,
                                            [&](const TreemapTile& each) { return treemap->nameOf(each.node); });
        return tile == treemap->tiles().end() ? Box() : tile->box;
    }
    double areaOf(const QString& name) { return boxOf(name).width * boxOf(name).height; }
    QPoint middleOf(const QString& name) {
        const Box box = boxOf(name);
        return QRectF(box.x, box.y, box.width, box.height).center().toPoint();
    }
    QColor colourOf(const QString& name) { return find("treemap")->grab().toImage().pixelColor(middleOf(name)); }

private Q_SLOTS:
    void itStatesTheArchitecture() {
        open(sampleModelFolder());
        QCOMPARE(text("Layers"), "4");
        QCOMPARE(text("Hidden size"), "128");
        QCOMPARE(text("Vocabulary"), "500");
        QCOMPARE(text("bitsPerWeight"), "16");
    }

    void theTreemapShowsParametersOrBytesAndColoursByChoice() {
        std::vector<float> halfZero = normalValues(400, 1);
        std::fill_n(halfZero.begin(), 200, 0.0F);
        open({{"a.weight", tensorOf({20, 20}, halfZero)}, {"b.weight", normalTensor({20, 20}, 1, DType::F16)}});
        finishScan();
        QCOMPARE(areaOf("a.weight"), areaOf("b.weight"));
        pick("treemapArea", "bytes");
        QCOMPARE(areaOf("a.weight"), 2 * areaOf("b.weight"));

        QCOMPARE(colourOf("a.weight"), colourOf("b.weight"));
        for (const auto& [choice, told] : {std::pair{"type", "float32"}, {"sparsity", "50"}}) {
            pick("treemapColour", choice);
            QVERIFY(colourOf("a.weight") != colourOf("b.weight"));
            hover("treemap", middleOf("a.weight"));
            VERIFY_CONTAINS(text("statusText").section("·", -1), told);
        }
        pick("treemapColour", "error");
        const QColor unedited = colourOf("b.weight");
        click("recipeToggle");
        trigger("Prune single weights");
        QVERIFY(colourOf("b.weight") != unedited);
        QVERIFY(colourOf("b.weight") != colourOf("a.weight")); // Pruning took only zeros from the other.
    }

    void aRoleHasOneColourInEveryModel() {
        open({{"embed_tokens.weight", normalTensor({60, 20}, 1)}, {"fc.weight", normalTensor({20, 20}, 1)}});
        const QColor linear = colourOf("fc.weight");
        QVERIFY(linear != colourOf("embed_tokens.weight"));
        trigger("Close model");
        open({{"embed_tokens.weight", normalTensor({20, 20}, 1)}, {"fc.weight", normalTensor({60, 20}, 1)}});
        QCOMPARE(colourOf("fc.weight"), linear);
    }

    void theTreemapOpensModulesAndTensors() {
        open(sampleModelFolder());
        const Box layer = boxOf("model.layers.2");
        clickAt("treemap", QPointF(layer.x + 10, layer.y + 6).toPoint());
        QCOMPARE(text("treemapTitle"), "model.layers.2");
        QCOMPARE(areaOf("model.layers.1"), 0);
        click("treemapUp");
        QVERIFY(areaOf("model.layers.1") > 0);

        const QString name = "model.layers.3.mlp.up_proj.weight";
        clickAt("treemap", middleOf(name));
        QCOMPARE(model().page(), ModelPage::Page::Tensor);
        QCOMPARE(text("tensorTitle"), name);
    }

    void theTreemapWorksByKeyboard() {
        open({{"a.weight", normalTensor({4, 4}, 1)}, {"b.weight", normalTensor({4, 4}, 2)}});
        find("treemap")->setFocus();
        press("Right");
        press("Right");
        press("Ctrl+C");
        QCOMPARE(QApplication::clipboard()->text(), "b.weight");
        press("Return");
        QCOMPARE(text("tensorTitle"), "b.weight");
    }

    void aStatisticIsDrawnAgainstDepthForEachKind() {
        std::map<std::string, TensorPtr> tensors;
        for (const int layer : {0, 1, 2, 10}) {
            const auto size = static_cast<float>(layer + 1);
            const std::string block = "layers." + std::to_string(layer);
            tensors[block + ".q.weight"] = tensorOf({1, 2}, {size, -size});
            tensors[block + ".up.weight"] = tensorOf({1, 2}, {0, 4 * size});
            tensors[block + ".up.bias"] = tensorOf({1}, {size});
        }
        open(tensors);
        finishScan();
        const auto* plot = find<LinePlot>("depthPlot");
        QCOMPARE(plot->series().size(), 2U);
        QCOMPARE(plot->series()[0].name, "q");
        QCOMPARE(plot->series()[0].y, (std::vector<double>{1, 2, 3, 11}));
        pick("depthMeasure", "Max");
        click("depthLogScale");
        QCOMPARE(plot->series()[1].y, (std::vector<double>{4, 8, 12, 44}));
        pick("depthGroup", "Norms");
        VERIFY_CONTAINS(plot->notice(), "no tensors of this kind");
        pick("depthGroup", "Biases");
        find("depthPlot")->setFocus();
        for (const char* key : {"Right", "Right", "Return"}) {
            press(key);
        }
        QCOMPARE(text("tensorTitle"), "layers.1.up.bias");
    }

    void aPlotSavesAsPngOrPdf() {
        open(sampleModelFolder());
        for (const char* name : {"plot", "plot.pdf"}) {
            willChooseFile(pathOf(name));
            trigger("Save plot");
            QTRY_VERIFY(text("statusText").startsWith("Saved " + pathOf(name)));
        }
        const QImage picture(pathOf("plot.png"));
        const QString name = "model.embed_tokens.weight";
        QCOMPARE(picture.size(), 2 * find("treemap")->size());
        QCOMPARE(picture.pixelColor(2 * middleOf(name)), colourOf(name));
        QVERIFY(readTextFile(bench().path("plot.pdf")).starts_with("%PDF"));
    }
};

REGISTER_TEST(OverviewPageTest)
#include "test_overview_page.moc"
