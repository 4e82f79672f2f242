#include "support/engine.h"
#include "views/driver.h"

#include "common/theme.h"
#include "structure/diagram_view.h"
#include "structure/drawing_painter.h"
#include "window/saver.h"

#include <QtWidgets>

using namespace ws;
using namespace ws::test;

class StructurePageTest : public WindowTest {
    Q_OBJECT

    /// Three layers of four experts, with Mixtral's names and the sample's tokenizer.
    void openMixture(bool isBroken = false) {
        std::map<std::string, TensorPtr> tensors;
        const auto add = [&](const std::string& module, const Shape& shape) {
            tensors[module + ".weight"] = normalTensor(shape, static_cast<unsigned>(tensors.size()));
        };
        add("model.embed_tokens", {500, 16});
        add("model.norm", {16});
        add("lm_head", {500, 16});
        for (int layer = 0; layer < 3; ++layer) {
            const std::string start = fmt::format("model.layers.{}.", layer);
            add(start + "input_layernorm", {16});
            add(start + "post_attention_layernorm", {16});
            add(start + "block_sparse_moe.gate", {4, 16});
            for (int index = 0; index < 4; ++index) {
                add(fmt::format("{}self_attn.{}_proj", start, "qkvo"[index]), {16, 16});
                for (const int matrix : {1, 2, 3}) {
                    add(fmt::format("{}block_sparse_moe.experts.{}.w{}", start, index, matrix),
                        matrix == 2 ? Shape{16, 128} : Shape{128, 16});
                }
            }
        }
        if (isBroken) {
            tensors["model.layers.1.self_attn.k_proj.weight"] = tensorOf({16, 16}, std::vector<float>(256, NAN));
        }
        const fs::path folder = bench().path("mixture");
        fs::create_directory(folder);
        writeSafetensors(bench().job, folder / "model.safetensors", tensors);
        fs::copy(sampleModelFolder() / "tokenizer.json", folder);
        writeFile(folder / "config.json", R"({"model_type": "mixtral", "architectures": ["MixtralForCausalLM"],
            "hidden_size": 16, "intermediate_size": 128, "num_hidden_layers": 3, "num_attention_heads": 2,
            "num_key_value_heads": 2, "vocab_size": 500, "num_local_experts": 4, "num_experts_per_tok": 2})");
        window().resize(1280, 720);
        open(folder);
    }

    DiagramView& view() { return *find<DiagramView>(); }
    QStringList labels() {
        QStringList all;
        for (const DiagramSpot& spot : view().diagram()->blocks()) {
            all.append(spot.block->label.c_str());
        }
        return all;
    }
    DiagramSpot blockNamed(const QString& label) {
        return view().diagram()->blocks().at(static_cast<size_t>(labels().indexOf(label)));
    }
    QPoint headerOf(const QString& label) {
        return view().pixelOf(rectOf(blockNamed(label).box).topLeft() + QPointF(12, 8)).toPoint();
    }

    /// The middle of a cell of a block's strip of layers, or of its grid of experts.
    QPoint cellOf(const QString& label, size_t cell) {
        const DiagramSpot block = blockNamed(label);
        for (const auto& mark : view().diagram()->drawing().marks) {
            if (const auto* grid = std::get_if<GridMark>(&mark)) {
                const QPointF middle = rectOf(grid->boxOf(cell)).center();
                if (const auto spot = view().diagram()->spotAt(middle.x(), middle.y());
                    spot && spot->block == block.block && spot->kind != DiagramSpot::Kind::Block) {
                    return view().pixelOf(middle).toPoint();
                }
            }
        }
        qFatal("'%s' has no cells.", qPrintable(label));
    }
    QString tipAt(QPoint place) {
        hover("structureCanvas", {1, 1});
        hover("structureCanvas", place);
        return text("statusText");
    }
    void chooseAt(QPoint place, const QString& entry) {
        QContextMenuEvent event(QContextMenuEvent::Mouse, place, view().viewport()->mapToGlobal(place));
        QApplication::sendEvent(view().viewport(), &event);
        QPointer menu = qobject_cast<QMenu*>(QApplication::activePopupWidget());
        QVERIFY(menu);
        trigger(entry);
        delete menu;
    }
    /// By their names when opened.
    QStringList touchedBy(size_t step) {
        QStringList ids;
        for (const size_t weight : document().plan()->edited.touched.at(step)) {
            ids.append(document().plan()->edited.model.weights[weight].id.c_str());
        }
        return ids;
    }

private Q_SLOTS:
    void itShowsWhereAMixturesParametersLie() {
        openMixture();
        QCOMPARE(model().page(), ModelPage::Page::Structure);
        QCOMPARE(labels(), QStringList({"embed_tokens", "layers.0–2", "input_layernorm", "Attention", "q_proj",
                                        "k_proj", "v_proj", "o_proj", "post_attention_layernorm", "gate", "Experts",
                                        "w1", "w3", "w2", "norm", "lm_head"}));
        constexpr int64_t inExperts = int64_t{3} * 4 * 3 * 16 * 128;
        QCOMPARE(blockNamed("Experts").block->parameters, inExperts);
        // A token takes half of the experts, and two operations for each of their weights.
        QCOMPARE(blockNamed("Experts").block->operations, inExperts);
        VERIFY_CONTAINS(tipAt(headerOf("Experts")),
                        formatPercent(inExperts, document().counted()->counts.total).c_str());
        QCOMPARE(window().size(), QSize(1280, 720));
        QCOMPARE(view().verticalScrollBar()->maximum() + view().horizontalScrollBar()->maximum(), 0);

        clickAt("structureCanvas", cellOf("Experts", 2 * 4 + 1));
        QCOMPARE(text("tensorTitle"), "model.layers.2.block_sparse_moe.experts.1.w1.weight");
        press("Ctrl+M");
        clickAt("structureCanvas", cellOf("v_proj", 1));
        QCOMPARE(text("tensorTitle"), "model.layers.1.self_attn.v_proj.weight");
        press("Ctrl+M");
        click("structureEveryLayer");
        QCOMPARE(labels().count("Experts"), 3);
    }

    void theFirstViewReadsNoValues() {
        openMixture();
        const ModelPtr opened = openModel(bench().job, bench().path("mixture"));
        const int64_t before = bytesRead(*opened);
        const StructurePtr structure = structureOf(bench().job, opened);
        for (const ColourBy by : {ColourBy::Part, ColourBy::Type, ColourBy::Size}) {
            QVERIFY(Diagram(structure, {structure, by, {}}, {}, usualDiagramWidth).svg().ends_with("</svg>\n"));
        }
        QCOMPARE(bytesRead(*opened), before);
    }

    void aStepIsLimitedToABlockOrSkipsIt() {
        openMixture();
        chooseAt(headerOf("Experts"), "Prune only this block");
        QCOMPARE(touchedBy(0).size(), 36);
        QCOMPARE(touchedBy(0).filter(".experts.").size(), 36);
        QCOMPARE(std::get<PruneStep>(document().recipe().steps[0].edit).selection.only.size(), 3U);
        click("recipeToggle");
        chooseAt(cellOf("Experts", 4 + 3), "Skip this block in step 1");
        QCOMPARE(touchedBy(0).size(), 33);
        QVERIFY(touchedBy(0).filter("layers.1.block_sparse_moe.experts.3.").isEmpty());
        click("recipeToggle");

        pick("structureColour", "sparsity");
        finishScan();
        VERIFY_CONTAINS(tipAt(cellOf("Experts", 0)), "Zeros: 25");
        VERIFY_CONTAINS(tipAt(cellOf("Experts", 4 + 3)), "Zeros: 0");
        pick("structureColour", "damage");
        VERIFY_CONTAINS(tipAt(headerOf("w2")), "Relative error");
        QVERIFY(!tipAt(headerOf("q_proj")).contains("Relative error"));

        // A whole layer stands for its matrices, without its norms and its router.
        chooseAt(headerOf("layers.0–2"), "Limit step 1");
        QCOMPARE(touchedBy(0).size(), 33 + 12);
    }

    void aBlockIsFoundAfterLayersAreNumberedAgain() {
        openMixture();
        document().setRecipe({{{DropLayersStep{"0"}}, {PruneStep{{0.5}}}}}, "Edit");
        settle();
        QCOMPARE(blockNamed("q_proj").block->instances.size(), 2U);
        chooseAt(cellOf("q_proj", 0), "Limit step 2");
        QCOMPARE(touchedBy(1), QStringList{"model.layers.1.self_attn.q_proj.weight"});
    }

    void healthColoursTheLayerThatIsBroken() {
        openMixture(true);
        pick("structureColour", "health");
        VERIFY_CONTAINS(tipAt(cellOf("k_proj", 0)), "Health: Sound");
        const QImage picture = view().viewport()->grab().toImage();
        VERIFY_CONTAINS(tipAt(cellOf("k_proj", 1)), "Health: Error");
        QCOMPARE(picture.pixelColor(cellOf("k_proj", 1)), theme::series(3));
        VERIFY_CONTAINS(tipAt(headerOf("k_proj")), "Health: Error");
    }

    void theExpertsUseIsCountedOnRequest() {
        SKIP_WITHOUT_ENGINE();
        openMixture();
        pick("structureColour", "expert use");
        VERIFY_CONTAINS(text("structureState"), "the built-in text");
        double percent = 0;
        for (size_t expert = 0; expert < 4; ++expert) {
            percent += tipAt(cellOf("Experts", 4 + expert)).section(' ', -1).chopped(1).toDouble();
        }
        QVERIFY(std::abs(percent - 200) < 0.3);
        open(sampleModelFolder());
        pick("structureColour", "expert use");
        VERIFY_CONTAINS(text("structureError"), "no routed experts");
    }

    void itZoomsPansAndFollowsTheKeys() {
        openMixture();
        view().setFocus();
        const double first = view().scale();
        for (int times = 0; times < 6; ++times) {
            press("+");
        }
        QVERIFY(view().scale() > 2 * first);
        const QPoint before = headerOf("Attention");
        drag("structureCanvas", {200, 200}, {240, 230});
        QCOMPARE(headerOf("Attention"), before + QPoint(40, 30));
        QCOMPARE(model().page(), ModelPage::Page::Structure);
        press("Home");
        QCOMPARE(view().scale(), first);
        hover("structureCanvas", headerOf("Attention"));
        press("Right");
        press("Return");
        QCOMPARE(text("tensorTitle"), "model.layers.0.self_attn.q_proj.weight");
    }

    void itSavesAsSvgAndPng() {
        openMixture();
        for (const char* name : {"s.svg", "s.png"}) {
            willChooseFile(pathOf(name));
            click("structureSave");
            QTRY_VERIFY(!model().saver().isBusy());
        }
        QCOMPARE(readTextFile(bench().path("s.svg")), view().diagram()->svg());
        const QImage picture(pathOf("s.png"));
        QCOMPARE(picture.width(), qCeil(2 * view().diagram()->drawing().width));
        QVERIFY(picture.pixelColor((2 * rectOf(blockNamed("w1").box).topRight()).toPoint() + QPoint(-8, 8)) !=
                picture.pixelColor(0, 0));
    }
};

REGISTER_TEST(StructurePageTest)
#include "test_structure_page.moc"
