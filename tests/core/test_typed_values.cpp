#include "base/typed_values.h"

#include <QTest>

using namespace ws;

class TypedValuesTest : public QObject {
    Q_OBJECT

private slots:
    void counts() {
        for (const char* text : {"8192", " 8k ", "8 K", "8Ki", "8,192", "8_192", "+8192"}) {
            QVERIFY2(parseCount(text) == 8192, text);
        }
        QVERIFY(parseCount("1.5M", Kilo::Decimal) == 1'500'000);
        QVERIFY(parseCount("-1") == -1);
        QVERIFY(parseCount("9223372036854775807") == INT64_MAX);
        for (const char* text :
             {"", "k", "8.000", "0,500", "8,19", "1.1k", "8kB", "nan", "inf", "9223372036854775808"}) {
            QVERIFY2(!parseCount(text), text);
        }
    }

    void sizes() {
        QVERIFY(parseBytes("700MB") == 700'000'000);
        QVERIFY(parseBytes("7.5 GiB") == int64_t{15} << 29);
        QVERIFY(parseBytes("12", 1000) == 12'000);
        QVERIFY(parseBytes("12 B", 1000) == 12);
        QVERIFY(parseBytes("24gb", 1, Kilo::Binary) == int64_t{24} << 30);
        for (const char* text : {"", "GB", "-1GB", "1,5GB", "24 GBs", "1e30", "nan"}) {
            QVERIFY2(!parseBytes(text), text);
        }
    }

    void numbers() {
        QVERIFY(parseNumber("1,000.5") == 1000.5);
        QVERIFY(!parseNumber("0,5"));
        QVERIFY(parseNorm("L1") == 1);
        QVERIFY(parseNorm("Linf") == HUGE_VAL);
    }

    void names() {
        QVERIFY(isSameName("torch.float16", "F16") && isSameName("Q4KM", "q4_k_m") && isSameName("half", "fp16"));
        QVERIFY(!isSameName("bfloat16", "f16") && !isSameName("q4_k", "q4_k_m"));
    }
};

REGISTER_TEST(TypedValuesTest)
#include "test_typed_values.moc"
