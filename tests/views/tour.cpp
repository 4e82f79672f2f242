// Works the window from a script on standard input, for screenshots and for tests on real models. A line is a command
// and its words, which may be quoted; see `commandsOf`.

#include "views/driver.h"

#include "common/theme.h"

#include <QAbstractButton>
#include <QApplication>
#include <QProcess>

#include <iostream>

using namespace ws;
using namespace ws::test;

namespace {

using Words = const QStringList&;

void takeScreenshot(const WindowDriver& driver, const QString& path) {
    driver.settle();
    QTest::qWait(250);
    driver.settle();
    QWidget* dialog = QApplication::activeModalWidget();
    if (!(dialog != nullptr ? dialog : &driver.window())->grab().save(path)) {
        qFatal("Cannot write %s.", qPrintable(path));
    }
}

void waitForText(const WindowDriver& driver, const QString& label, const QString& start) {
    QTRY_VERIFY_WITH_TIMEOUT(driver.text(qPrintable(label)).startsWith(start), patience);
}

std::map<QString, std::function<void(Words)>> commandsOf(const WindowDriver& driver) {
    return {
        {"open", [&](Words words) { driver.open(words.value(1).toStdString()); }},
        {"drop", [&](Words words) { driver.drop(driver.window(), words.value(1)); }},
        {"file", [&](Words words) { driver.willChooseFile(words.value(1)); }},
        {"number",
         [&](Words words) { QCOMPARE(driver.number(qPrintable(words.value(1))), words.value(2).toLongLong()); }},
        {"begin", [&](Words words) { driver.window().open(words.value(1)); }},
        {"scanned", [&](Words) { driver.finishScan(); }},
        {"choose", [&](Words words) { driver.choose(words.value(1)); }},
        {"click", [&](Words words) { driver.click(words.value(1)); }},
        // It does not wait for what the button starts.
        {"start", [&](Words words) { driver.find<QAbstractButton>(words.value(1))->click(); }},
        {"row", [&](Words words) { driver.clickCell(words.value(1), words.value(2).toInt()); }},
        {"sort", [&](Words words) { driver.clickHeader(words.value(1), words.value(2).toInt()); }},
        {"type", [&](Words words) { driver.type(words.value(1), words.value(2)); }},
        {"enter", [&](Words words) { driver.type(words.value(1), words.value(2) + "\r"); }},
        {"pick", [&](Words words) { driver.pick(words.value(1), words.value(2)); }},
        {"press", [&](Words words) { driver.press(words.value(1)); }},
        {"menu", [&](Words words) { driver.trigger(words.value(1)); }},
        {"answer", [&](Words words) { driver.willAnswer(words.value(1)); }},
        {"size", [&](Words words) { driver.window().resize(words.value(1).toInt(), words.value(2).toInt()); }},
        {"wait", [&](Words words) { QTest::qWait(words.value(1).toInt()); }},
        {"until", [&](Words words) { waitForText(driver, words.value(1), words.value(2)); }},
        {"shot", [&](Words words) { takeScreenshot(driver, words.value(1)); }},
    };
}

} // namespace

/// A test, so that a step which goes wrong fails the run.
class Tour : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void followTheScript() {
        WindowDriver driver;
        driver.start();
        const auto commands = commandsOf(driver);
        for (std::string line; std::getline(std::cin, line) && !QTest::currentTestFailed();) {
            if (const QStringList words = QProcess::splitCommand(QString::fromStdString(line)); !words.isEmpty()) {
                QVERIFY2(commands.contains(words[0]), line.c_str());
                commands.at(words[0])(words);
            }
        }
        driver.stop();
    }
};

QTEST_MAIN(Tour)
#include "tour.moc"
