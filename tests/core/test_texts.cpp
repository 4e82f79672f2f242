#include "base/time_left.h"
#include "tokenizer/texts.h"

#include "base/text.h"
#include "base/unicode.h"

#include <QTest>

using namespace ws;

class TextsTest : public QObject {
    Q_OBJECT

private slots:
    void whatIsNotUtf8IsReplaced() {
        QCOMPARE(validUtf8("a é 🙂"), "a é 🙂");
        QCOMPARE(validUtf8("\xF0\x9F\x99 \x82\xC3"), "\uFFFD \uFFFD\uFFFD");
        QCOMPARE(validUtf8("\xED\xA0\x80é\xFF"), "\uFFFD\uFFFD\uFFFDé\uFFFD");
    }

    void theTimeLeftFollowsThePaceOfTheStage() {
        using namespace std::chrono_literals;
        const char* stage = "Calibrating";
        const TimeLeft::Clock::time_point start;
        TimeLeft left;
        QCOMPARE(left.update({stage, 0.1}, start), "");
        QCOMPARE(left.update({stage, 0.15}, start + 1s), "");
        QCOMPARE(left.update({stage, 0.2}, start + 30s), "about 4 min left");
        QCOMPARE(left.update({stage, 0.9}, start + 60s), "about 10 s left");
        QCOMPARE(left.update({stage, 0.5}, start + 61s), "");
    }
};

REGISTER_TEST(TextsTest)
#include "test_texts.moc"
