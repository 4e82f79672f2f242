#include "support/engine.h"
#include "views/driver.h"
#include "views/tiny_resnet.h"

#include "edit/recipe_file.h"
#include "plots/scatter_plot.h"
#include "study/experiments/experiment_store.h"
#include "study/quality_text.h"
#include "window/saver.h"

#include <QtWidgets>

using namespace ws;
using namespace ws::test;

class ExperimentsPageTest : public WindowTest {
    Q_OBJECT

    static constexpr int recipeColumn = 1;
    static constexpr int bestColumn = 2;
    static constexpr int divergenceColumn = 6;

    static Recipe zeroing(double amount) { return {{{PruneStep{.amount = {amount}}}}}; }

    void evaluateWith(const Recipe& recipe) {
        document().setRecipe(recipe, "Edit");
        click("pageEvaluate");
        click("evaluateRun");
    }

    QString reportText() {
        willChooseFile(pathOf("report.html"));
        trigger("Write report");
        QString page = readTextFile(bench().path("report.html")).c_str();
        fs::remove(bench().path("report.html"));
        return page;
    }

private Q_SLOTS:
    void threePruningsOfAClassifierAreComparedAndReported() {
        SKIP_WITHOUT_ENGINE();
        window().resize(1280, 720);
        open(tinyResNet());
        for (int index = 0; index < 12; ++index) {
            QImage picture(40, 30, QImage::Format_RGB888);
            picture.fill(QColor::fromHsv(30 * index, 255, 255));
            const QString folder = pathOf(fmt::format("holidays/{}", index % 2));
            QVERIFY(QDir().mkpath(folder) && picture.save(folder + QString("/%1.png").arg(index)));
        }
        click("pageExperiments");
        click("experimentEvaluate");
        type("evaluateExamples", pathOf("holidays"));
        const Recipe narrowing{{{NarrowStep{.amount = {0.5}, .method = NarrowStep::Method::Channels}}}};
        QStringList divergences;
        for (Recipe recipe : {zeroing(0.02), narrowing, zeroing(0.9)}) {
            if (auto* step = std::get_if<NarrowStep>(&recipe.steps[0].edit)) {
                step->calibration.images = bench().path("holidays");
            }
            evaluateWith(recipe);
            QCOMPARE(text("answersError"), "");
            divergences.append(text("answerDivergence"));
        }

        click("pageExperiments");
        QCOMPARE(column("experimentTable", divergenceColumn), divergences);
        // The narrowed one is the smallest, and the gentler of the other two is as good at least.
        QCOMPARE(column("experimentTable", bestColumn).mid(1), QStringList({"Best", ""}));
        QCOMPARE(find<ScatterPlot>("experimentPlot")->points().size(), 4U);
        clickAt("experimentPlot", find<ScatterPlot>("experimentPlot")->pixelOf(0).toPoint());
        type("experimentName", "<i>narrow\r");
        QCOMPARE(column("experimentTable", recipeColumn)[1], "<i>narrow");
        VERIFY_CONTAINS(text("experimentCaveats"), "flatters");
        click("restoreExperiment");
        QCOMPARE(document().recipe().summaries(), narrowing.summaries());
        QCOMPARE(window().size(), QSize(1280, 720));

        const QString page = reportText();
        VERIFY_CONTAINS(text("reportWritten"), "report.html");
        for (const QString& part :
             divergences + QStringList{"&#60;i&#62;narrow", "12 pictures", "Quality against size"}) {
            VERIFY_CONTAINS(page, part);
        }
        QVERIFY(!page.contains("holidays") && !page.contains(bench().folder.path()) && !page.contains("Not evaluated"));
        click("reportPrivate");
        VERIFY_CONTAINS(reportText(), pathOf("holidays"));
        press("Ctrl+Z");
        QCOMPARE(document().recipe(), zeroing(0.9));
    }

    void theyOutliveTheWindowAndCanBeSavedOrDeleted() {
        SKIP_WITHOUT_ENGINE();
        open(sampleModelFolder());
        evaluateWith({});
        evaluateWith(zeroing(0.3));
        evaluateWith(zeroing(0.6));
        restart();
        open(sampleModelFolder());
        click("pageExperiments");
        QCOMPARE(column("experimentTable", bestColumn), QStringList({"Best", ""}));
        // The toy's perplexity falls with damage, so only the divergence shows why one is the best.
        QStringList heights;
        for (const ScatterPlot::Point& point : find<ScatterPlot>("experimentPlot")->points()) {
            heights.append(formatDivergence(point.y).c_str());
        }
        QCOMPARE(heights, QStringList{"0"} + column("experimentTable", divergenceColumn));
        clickCell("experimentTable", 0);
        willChooseFile(pathOf("kept.json"));
        click("saveExperiment");
        QTRY_VERIFY(!model().saver().isBusy());
        QCOMPARE(loadRecipe(bench().path("kept.json")).recipe, zeroing(0.3));
        willAnswer("Cancel");
        click("deleteExperiment");
        QCOMPARE(column("experimentTable").size(), 2);
        willAnswer("Delete");
        click("deleteExperiment");
        QCOMPARE(column("experimentTable", recipeColumn), QStringList{zeroing(0.6).summaries().front().c_str()});

        // As another window would.
        const ExperimentStore store(document().opened()->model);
        store.rename(store.read(bench().job).experiments.front().id, "from elsewhere");
        QTRY_COMPARE(column("experimentTable", recipeColumn), QStringList{"from elsewhere"});
        click("exportExperiment");
        QCOMPARE(document().recipe(), zeroing(0.6));
        QVERIFY(find("startExport")->isVisible());
    }

    void aSweepIsKeptApartFromOtherData() {
        SKIP_WITHOUT_ENGINE();
        open(sampleModelFolder());
        evaluateWith(zeroing(0.35));
        type("evaluateText", "The ferry leaves the island at seven and comes back at five.");
        click("sweepTab");
        click("evaluateRun");
        click("pageExperiments");
        QCOMPARE(find<QComboBox>("experimentData")->count(), 2);
        QCOMPARE(column("experimentTable").size(), 9);
        find<QComboBox>("experimentData")->setCurrentIndex(1);
        pick("experimentData", find<QComboBox>("experimentData")->currentText());
        QCOMPARE(column("experimentTable").size(), 1);
    }

    void aModelThatCannotRunStillHasAReport() {
        open({{"fc.weight", normalTensor({4, 5}, 1)}});
        document().setRecipe(zeroing(0.5), "Edit");
        settle();
        const QString page = reportText();
        VERIFY_CONTAINS(page, "The current recipe");
        VERIFY_CONTAINS(page, "fc.weight");
    }
};

REGISTER_TEST(ExperimentsPageTest)
#include "test_experiments_page.moc"
