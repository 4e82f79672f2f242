#include "support/engine.h"
#include "views/driver.h"
#include "views/tiny_resnet.h"

#include "base/system.h"
#include "edit/evaluated.h"
#include "evaluate/damage_text.h"
#include "evaluate/wording.h"
#include "export/writer.h"
#include "inference/evaluation/evaluate_examples.h"
#include "plots/bar_plot.h"
#include "plots/scatter_plot.h"

#include <QtWidgets>

using namespace ws;
using namespace ws::test;

namespace {

const QString recited = "The ferry leaves the island at seven and comes back at five. It carries letters, apples";

Recipe pruning(double amount) {
    return {{{PruneStep{.amount = {amount}}}}};
}

bool isTorchLoaded() {
    QFile maps("/proc/self/maps");
    return maps.open(QIODevice::ReadOnly) && maps.readAll().contains("libtorch");
}

} // namespace

class EvaluatePageTest : public WindowTest {
    Q_OBJECT

    void setRecipe(const Recipe& recipe) const {
        document().setRecipe(recipe, "Edit");
        settle();
    }

    void openSample(const Recipe& recipe = {}) const {
        open(sampleModelFolder());
        setRecipe(recipe);
        press("Ctrl+0");
        type("evaluateText", recited);
    }

    Evaluation directly(const QString& prose, const RunSettings& settings = {}) const {
        const Model& source = *document().opened()->model;
        const Model edited = modelToEvaluate(bench().job, source, document().recipe(), {}).model;
        return evaluate(bench().job, source, &edited, prose.toStdString(), settings);
    }

    QString prose(const char* name) const { return find<QTextEdit>(name)->toPlainText(); }
    bool isStale(const QString& pane) const { return find(pane + "Stale")->isVisible(); }

    /// The characters that have a ground.
    QString markedIn(const char* name) const {
        QString marked;
        for (QTextCursor cursor(find<QTextEdit>(name)->document()); cursor.movePosition(QTextCursor::NextCharacter);) {
            if (cursor.charFormat().background() != Qt::NoBrush) {
                marked += cursor.document()->characterAt(cursor.position() - 1);
            }
        }
        return marked;
    }

private Q_SLOTS:
    // First, as the module is never unloaded.
    void nothingRunsUntilItIsAskedFor() {
        SKIP_WITHOUT_ENGINE();
        if (isTorchLoaded()) {
            QSKIP("An earlier test has loaded LibTorch.");
        }
        openSample({{{PruneStep()}}});
        for (const char* tab : {"continuationTab", "sweepTab", "sensitivityTab", "perplexityTab"}) {
            click(tab);
        }
        QVERIFY(!isTorchLoaded() && !find("originalPerplexity")->isVisible());
        press("Ctrl+Return");
        QVERIFY(isTorchLoaded() && find("originalPerplexity")->isVisible());
    }

    void theFiguresAreThoseOfTheCore() {
        SKIP_WITHOUT_ENGINE();
        openSample();
        click("evaluateRun");
        QCOMPARE(text("originalPerplexity"), formatPerplexity(directly(recited).original.value).c_str());
        QVERIFY(!find("editedPerplexity")->isVisible());

        setRecipe(pruning(0.6));
        type("evaluateContext", "8");
        pick("evaluateAttention", "cuDNN");
        pick("evaluateDevice", "CPU");
        pick("evaluatePrecision", "int16");
        click("evaluateRun");
        const Evaluation expected =
            directly(recited, {.attention = Attention::Math, .context = 8, .precision = RunPrecision::Int16});
        const Damage damage = expected.edited.value_or(Damage());
        QCOMPARE(text("editedPerplexity"), formatPerplexity(damage.perplexity.value).c_str());
        VERIFY_CONTAINS(text("editedPerplexityDetail"), formatStandardError(damage.perplexity.standardError).c_str());
        QCOMPARE(text("meanDivergence"), formatDivergence(damage.meanDivergence).c_str());
        QCOMPARE(text("topAgreement"), formatAgreement(damage.topAgreement).c_str());
        QCOMPARE(text("perplexityState"), "Complete");
        VERIFY_CONTAINS(text("perplexityReport"),
                        fmt::format("LibTorch on cpu in {}  ·  attention: math", expected.run.precision).c_str());
        VERIFY_CONTAINS(text("perplexityWarnings"), "cudnn");

        const auto worst = std::ranges::max_element(expected.tokens, {}, &TokenScore::divergence);
        click("worstToken");
        QCOMPARE(find<QTextEdit>("damageText")->textCursor().selectedText(),
                 expected.tokenizer->textOf(worst->id).c_str());
        VERIFY_CONTAINS(text("statusText"), "probability");
        const QString aboutWorst = text("statusText");
        const auto* view = find<QTextEdit>("damageText");
        QTest::mouseMove(view->viewport(), {3, 8});
        QTRY_VERIFY(text("statusText").contains("starts a window"));
        QTest::mouseMove(view->viewport(), view->cursorRect().center() - QPoint(3, 0));
        QTRY_COMPARE(text("statusText"), aboutWorst);
        const QString csv = find<DamageText>()->csv()().c_str();
        QCOMPARE(csv.count("\r\n"), std::ssize(expected.tokens) + 1);
    }

    void resultsGoStaleAndComeBackWithUndo() {
        SKIP_WITHOUT_ENGINE();
        openSample(pruning(0.5));
        click("evaluateRun");
        QVERIFY(!isStale("perplexity"));
        setRecipe(pruning(0.6));
        VERIFY_CONTAINS(text("perplexityStale"), "recipe");
        trigger("Undo");
        QVERIFY(!isStale("perplexity"));
        type("evaluateText", "Another text");
        VERIFY_CONTAINS(text("perplexityStale"), "text");
        type("evaluateText", recited);
        type("evaluateContext", "9");
        VERIFY_CONTAINS(text("perplexityStale"), "settings");
        type("evaluateContext", "");
        QVERIFY(!isStale("perplexity"));
        trigger("Reload");
        VERIFY_CONTAINS(text("perplexityStale"), "reloaded");
        QCOMPARE(text("perplexityState"), "Stale");
    }

    void aFileOpensAsItWasSavedAndStaysText() {
        SKIP_WITHOUT_ENGINE();
        openSample(pruning(0.5));
        const std::u16string saved = u"\uFEFF<b>Café</b> 🙂\r\nsalt";
        writeFile(bench().path("t.txt"), {reinterpret_cast<const char*>(saved.data()), 2 * saved.size()});
        willChooseFile(pathOf("t.txt"));
        click("evaluateTextFile");
        click("evaluateRun");
        VERIFY_CONTAINS(prose("damageText"), QString("<b>Café</b> 🙂↵\nsalt"));
        click("damageText");
        press("Ctrl+C");
        VERIFY_CONTAINS(QApplication::clipboard()->text(), QString("<b>Café</b> 🙂\nsalt"));
        click("evaluateClear");
        click("evaluateRun");
        QVERIFY(find("perplexityError")->isVisible() && isStale("perplexity"));
    }

    void aLongTextIsPagedAndAStoppedRunIsPartial() {
        SKIP_WITHOUT_ENGINE();
        openSample();
        click("evaluateClear");
        QApplication::clipboard()->setText(recited.repeated(20'000));
        find<QPlainTextEdit>("evaluateText")->paste();
        QVERIFY(find<QPlainTextEdit>("evaluateText")->toPlainText().size() < 5000);
        find<QAbstractButton>("evaluateRun")->click();
        QTRY_VERIFY_WITH_TIMEOUT(find<DamageText>()->pageCount() > 1, patience);
        QCOMPARE(find<QAbstractButton>("evaluateRun")->text(), "Stop");
        click("evaluateRun");
        QVERIFY(text("perplexityState").startsWith("Partial: ") && find("originalPerplexity")->isVisible());
        QVERIFY(prose("damageText").size() < 20'000);
        click("nextTextPage");
        QVERIFY(text("textPage").startsWith("2 of "));
    }

    void anExportScoresAsItsRecipe() {
        SKIP_WITHOUT_ENGINE();
        openSample(pruning(0.6));
        click("evaluateRun");
        const QString byRecipe = text("editedPerplexity");
        writeExport(bench().job, *document().opened()->model, *document().plan(), bench().path("pruned"), false);
        click("evaluateCheckpoint");
        type("evaluatePath", pathOf("missing") + "\r");
        VERIFY_CONTAINS(text("perplexityError"), "missing");
        setRecipe({});
        type("evaluatePath", pathOf("pruned") + "\r");
        QCOMPARE(text("editedPerplexity"), byRecipe);
        setRecipe(pruning(0.1));
        QVERIFY(find("editedPerplexity")->isVisible() && !isStale("perplexity"));
    }

    void continuationsShowWhereTheyPart() {
        SKIP_WITHOUT_ENGINE();
        openSample(pruning(0.9));
        click("continuationTab");
        type("prompt", "The ferry leaves\r");
        VERIFY_CONTAINS(prose("originalContinuation"), "The ferry leaves the island at seven");
        QVERIFY(text("parting").startsWith("They part"));
        const QString first = prose("originalContinuation");
        const QString second = prose("editedContinuation");
        QVERIFY(first != second && !markedIn("editedContinuation").isEmpty());
        QCOMPARE(first.chopped(markedIn("originalContinuation").size()),
                 second.chopped(markedIn("editedContinuation").size()));

        setRecipe(pruning(0));
        QVERIFY(isStale("continuation"));
        click("evaluateRun");
        QCOMPARE(text("parting"), "They write the same");
        QCOMPARE(markedIn("editedContinuation"), "");
    }

    void aClickOnTheSweepSetsTheRecipe() {
        SKIP_WITHOUT_ENGINE();
        openSample();
        click("sweepTab");
        click("evaluateRun");
        const auto* plot = find<ScatterPlot>("sweepPlot");
        QCOMPARE(plot->points().size(), 9U);
        clickAt("sweepPlot", plot->pixelOf(7).toPoint());
        QVERIFY(document().recipe() == pruning(0.7));
        QVERIFY(plot->points()[7].isChosen && !isStale("sweep"));
        QCOMPARE(plot->points()[7].y, directly(recited).edited.value_or(Damage()).perplexity.value);
        trigger("Undo");
        QVERIFY(document().recipe().steps.empty() && !isStale("sweep"));

        setRecipe({{{CastStep{DType::F32}}}});
        QVERIFY(isStale("sweep"));
        clickCell("sweepTable", 2);
        QVERIFY(document().recipe() == Recipe({{{CastStep{DType::F32}}, {PruneStep{.amount = {0.2}}}}}));

        click("sweepSize");
        click("evaluateRun");
        clickCell("sweepTable", 0);
        QCOMPARE(document().recipe().quantization()->type, "q8_0");
        const auto chosen = std::ranges::find_if(plot->points(), &ScatterPlot::Point::isChosen);
        QVERIFY(chosen != plot->points().end() && !isStale("sweep"));
        QCOMPARE(chosen->x, static_cast<double>(document().plan()->bytes()) / 1e6);
    }

    void oneClickSparesTheWorstLayer() {
        SKIP_WITHOUT_ENGINE();
        openSample();
        click("sensitivityTab");
        click("evaluateRun");
        VERIFY_CONTAINS(text("sensitivityError"), "no steps");
        setRecipe(pruning(0.7));
        click("evaluateRun");
        const std::vector<BarPlot::Bar> bars = find<BarPlot>()->bars();
        QCOMPARE(bars.size(), 4U);
        const QString worst = std::ranges::max(bars, {}, &BarPlot::Bar::value).label;
        const auto skipped = [this] { return std::get<PruneStep>(document().recipe().steps[0].edit).selection.skip; };
        click("spareWorst");
        QCOMPARE(skipped(), std::vector{"model.layers." + worst.toStdString()});
        QCOMPARE(column("sensitivityTable").front(), "Layer " + worst + ", spared");
        click("spareWorst");
        QCOMPARE(skipped().size(), 2U);
        trigger("Undo");
        QVERIFY(skipped().size() == 1 && !isStale("sensitivity"));

        const size_t other = worst == "3" ? 2 : 3;
        clickAt("sensitivityPlot", find<BarPlot>()->boxOf(other).center().toPoint());
        click("spareSelected");
        QCOMPARE(skipped().back(), "model.layers." + std::to_string(other));
        setRecipe(pruning(0.2));
        QVERIFY(isStale("sensitivity") && !find("spareWorst")->isEnabled());
    }

    void wandaIsInThePruneFormAndWarnsOfItsOwnText() {
        SKIP_WITHOUT_ENGINE();
        openSample();
        click("recipeToggle");
        trigger("Prune single weights");
        QVERIFY(!find("calibrationText")->isVisible());
        pick("pruneMethod", "Wanda, N");
        QVERIFY(find("prunePattern")->isVisible() && !find("pruneDimension")->isVisible());
        writeFile(bench().path("c.txt"), recited.toStdString());
        willChooseFile(pathOf("c.txt"));
        click("chooseCalibration");
        type("calibrationContext", "16\r");
        click("calibrationTextOnly");
        const PruneStep expected{.method = PruneStep::Method::WandaPattern,
                                 .calibration = {bench().path("c.txt"), 16, true}};
        QVERIFY(document().recipe() == Recipe{{{expected}}});
        click("evaluateRun");
        VERIFY_CONTAINS(text("perplexityWarnings"), "calibrat");
        click("evaluateBuiltIn");
        click("evaluateRun");
        QVERIFY(find("editedPerplexity")->isVisible() && !find("perplexityWarnings")->isVisible());
    }

    void fullPanesFitASmallScreen() {
        SKIP_WITHOUT_ENGINE();
        openSample(pruning(0.5));
        click("recipeToggle");
        for (const char* tab : {"perplexityTab", "continuationTab", "sweepTab", "sensitivityTab"}) {
            click(tab);
            click("evaluateRun");
        }
        type("evaluateContext", "9");
        verifyFitsSmallScreen();
    }

    void aClassifierShowsThePicturesWhoseAnswersChanged() {
        SKIP_WITHOUT_ENGINE();
        open(tinyResNet());
        for (int index = 0; index < 6; ++index) {
            QImage picture(40, 30, QImage::Format_RGB888);
            picture.fill(QColor::fromHsv(60 * index, 255, 255));
            const QString folder = pathOf(fmt::format("pictures/{}", index % 2));
            QVERIFY(QDir().mkpath(folder) && picture.save(folder + QString("/<b>%1.png").arg(index)));
        }
        setRecipe(pruning(0.7));
        press("Ctrl+0");
        QVERIFY(find("answersTab")->isVisible() && !find("perplexityTab")->isVisible());
        click("evaluateRun");
        VERIFY_CONTAINS(text("answersError"), "Choose the folder of pictures");
        type("evaluateExamples", pathOf("pictures"));
        click("evaluateRun");

        const Model& source = *document().opened()->model;
        const Model edited = modelToEvaluate(bench().job, source, document().recipe(), {}).model;
        const Examples examples = readPictureFolder(bench().job, bench().path("pictures"));
        const ExampleEvaluation direct = evaluateExamples(bench().job, source, &edited, examples, {});
        QCOMPARE(text("answerDivergence"), formatDivergence(direct.edited.value_or(Damage()).meanDivergence).c_str());
        const std::vector<size_t> changed = direct.notable();
        QVERIFY(!changed.empty());
        QCOMPARE(column("answersPictures").size(), std::ssize(changed));
        clickCell("answersPictures", 0);
        VERIFY_CONTAINS(text("chosenAnswer"), examples.items[changed.front()].input.c_str());

        for (const QString pane : {"sweep", "sensitivity"}) {
            click(pane + "Tab");
            click("evaluateRun");
            QCOMPARE(find<QLabel>(pane + "State")->text(), "Complete");
        }
        type("evaluateExamples", pathOf("pictures/0"));
        QVERIFY(isStale("sensitivity"));
    }

    void aModelThatCannotRunGetsItsReason() {
        open({{"fc.weight", normalTensor({4, 5}, 1)}});
        press("Ctrl+0");
        QVERIFY(find("evaluateRefusal")->isVisible() && !find("evaluateRun")->isVisible());
        const QString reason = whyNotRunnable(bench().job, *document().opened()->model).c_str();
        QCOMPARE(pathOf("m.safetensors") + ": " + text("evaluateRefusal"), reason);
        click("pageTensors");
        QCOMPARE(column("tensorTree").size(), 1);
    }

    void aStoppedSweepKeepsTheOneBefore() {
        SKIP_WITHOUT_ENGINE();
        openSample();
        click("sweepTab");
        click("evaluateRun");
        const QStringList complete = column("sweepTable", 1);
        auto* run = find<QAbstractButton>("evaluateRun");
        run->click();
        run->click();
        settle();
        QCOMPARE(text("sweepState"), "Complete");
        QCOMPARE(column("sweepTable", 1), complete);

        // A sweep over sizes of a longer text has time to be stopped on its way.
        click("evaluateClear");
        QApplication::clipboard()->setText(recited.repeated(150));
        find<QPlainTextEdit>("evaluateText")->paste();
        click("sweepSize");
        std::vector<int> shownProgress;
        const auto* bar = find("evaluateProgress")->findChild<QProgressBar*>();
        const auto watching =
            connect(bar, &QProgressBar::valueChanged, this, [&](int value) { shownProgress.push_back(value); });
        run->click();
        QVERIFY(QTest::qWaitFor([&] { return shownProgress.size() >= 3; }, patience));
        disconnect(watching);
        QVERIFY(std::ranges::is_sorted(shownProgress));
        run->click();
        settle();
        QVERIFY(text("sweepState").startsWith("Partial"));
        click("sweepOtherRun");
        QCOMPARE(column("sweepTable", 1), complete);
        QVERIFY(isStale("sweep"));
        click("sweepOtherRun");
        QVERIFY(text("sweepState").startsWith("Partial") && !isStale("sweep"));
    }
};

REGISTER_TEST(EvaluatePageTest)
#include "test_evaluate_page.moc"
