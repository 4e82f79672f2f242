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

    void theBuiltInTextsShareNoSentence() {
        const std::vector<std::string> sentences = split(builtInEvaluationText(), '.');
        QVERIFY(sentences.size() > 30);
        for (const std::string& sentence : sentences) {
            QVERIFY2(sentence.size() < 5 || !contains(builtInCalibrationText(), sentence), sentence.c_str());
        }
    }
};

REGISTER_TEST(TextsTest)
#include "test_texts.moc"
