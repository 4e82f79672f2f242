#include "views/driver.h"

#include "base/system.h"
#include "common/theme.h"

#include <QAbstractButton>

using namespace ws;
using namespace ws::test;

class HealthPageTest : public WindowTest {
    Q_OBJECT

    QString badge() const { return find<QAbstractButton>("healthBadge")->text(); }

private Q_SLOTS:
    void theSampleIsHealthy() {
        open(sampleModelFolder());
        QCOMPARE(badge(), "Health not checked");
        click("healthBadge");
        QCOMPARE(text("healthVerdict"), "No errors or warnings");
        QCOMPARE(badge(), "Healthy");
    }

    void aCheckThatDidNotRunIsNotGreen() {
        open({{"embed_tokens.weight", normalTensor({40, 8}, 1)}});
        click("pageHealth");
        QCOMPARE(text("healthVerdict"), "No errors or warnings; 2 checks incomplete");
        QCOMPARE(badge(), "Partly checked");
        VERIFY_CONTAINS(text("healthOmissions"), "since it has no tokenizer");
        const auto row = static_cast<int>(column("checks").indexOf("Shapes against the config"));
        const QModelIndex cell = find<QAbstractItemView>("checks")->model()->index(row, 1);
        QCOMPARE(cell.data().toString(), "not run");
        QCOMPARE(cell.data(Qt::ForegroundRole).value<QColor>(), theme::colours().muted);
    }

    void aClickGoesToThePlace() {
        std::vector<float> values = normalValues(int64_t{300} * 200, 1);
        values[size_t{123} * 200 + 45] = NAN;
        open({{"a.weight", normalTensor({4, 4}, 1)},
              {"b.weight", tensorOf({300, 200}, values)},
              {"c.weight", tensorOf({64, 64}, std::vector<float>(4096))}});
        type("tensorSearch", "a.weight");
        click("pageHealth");
        QCOMPARE(text("healthVerdict"), "1 error found");
        QCOMPARE(column("findings", 1), (QStringList{"b.weight", "c.weight"}));
        click("showErrors");
        QCOMPARE(column("findings", 1), QStringList{"c.weight"});
        click("showErrors");
        const auto row = static_cast<int>(column("checks").indexOf("NaN and Inf"));
        QCOMPARE(column("checks", 1).value(row), "1");
        clickCell("checks", row);
        QCOMPARE(column("findings", 1), QStringList{"b.weight"});
        clickCell("findings", 0);
        QCOMPARE(model().page(), ModelPage::Page::Tensor);
        QCOMPARE(text("tensorTitle"), "b.weight");
        QCOMPARE(text("heatmapReadout"), "[123, 45] = nan");
    }

    void theCheckCanBeStoppedAndRunAgain() {
        open({{"a.weight", normalTensor({2048, 1024}, 1)}});
        {
            const HeldWorkers held(bench().job);
            model().showPage(ModelPage::Page::Health);
            QCOMPARE(text("healthVerdict"), "Checking every value…");
            click("stopCheck");
            QCOMPARE(text("healthVerdict"), "The check did not finish");
        }
        click("stopCheck");
        VERIFY_CONTAINS(text("healthVerdict"), "No errors or warnings");
    }

    void aReloadChecksAgain() {
        open({{"a.weight", normalTensor({4, 4}, 1)}});
        click("pageHealth");
        writeSafetensors(bench().job, bench().path("new"), {{"a.weight", tensorOf({1, 2}, {1, INFINITY})}});
        fs::rename(bench().path("new"), bench().path("m.safetensors"));
        press("F5");
        QCOMPARE(text("healthVerdict"), "1 error found");
        QCOMPARE(badge(), "1 error");
        click("pageTensors");
        press("F5");
        QCOMPARE(badge(), "Health not checked");
    }
};

REGISTER_TEST(HealthPageTest)
#include "test_health_page.moc"
