#include "support/fixtures.h"

#include "edit/quantize/importance.h"

using namespace ws;
using namespace ws::test;

namespace {

ImportanceMatrix smallImportanceMatrix() {
    return {{{"blk.0.ffn_up_exps.weight",
              {tensorOf({3, 4}, {0, 0, 0, 0, 9, 1, 1, 0, 9e4, 1e4, 1e4, 0}), tensorOf({3}, {0, 1, 1e4})}},
             {"output.weight", {tensorOf({1, 2}, {1, 2}), tensorOf({1}, {512})}}},
            {"some text"},
            7,
            512};
}

} // namespace

class ImportanceTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void whatIsWrittenIsRead() {
        Bench bench;
        const ImportanceMatrix written = smallImportanceMatrix();
        writeImportanceMatrix(bench.job, written, bench.path("a"), false);
        VERIFY_FAILS(writeImportanceMatrix(bench.job, written, bench.path("a"), false), "already exists");
        const ImportanceMatrix read = readImportanceMatrix(bench.job, bench.path("a"));
        QVERIFY(read.datasets == written.datasets && read.chunkCount == 7 && read.chunkSize == 512);
        QCOMPARE(read.entries.size(), written.entries.size());
        for (const auto& [name, entry] : written.entries) {
            QCOMPARE(read.entries.at(name).sums->shape(), entry.sums->shape());
            QCOMPARE(floatsOf(bench.job, *read.entries.at(name).sums), floatsOf(bench.job, *entry.sums));
            QCOMPARE(floatsOf(bench.job, *read.entries.at(name).counts), floatsOf(bench.job, *entry.counts));
        }
    }

    void damagedBytesGiveErrors() {
        Bench bench;
        writeImportanceMatrix(bench.job, smallImportanceMatrix(), bench.path("a"), false);
        const std::string dat("\1\0\0\0\1\0\0\0w\2\0\0\0\1\0\0\0\0\0\x80?\2\0\0\0\1\0\0\0t", 30);
        const auto readWhole = [&](const std::string& bytes) {
            fs::remove(bench.path("b"));
            writeFile(bench.path("b"), bytes);
            return errorOf([&] {
                for (const auto& [name, entry] : readImportanceMatrix(bench.job, bench.path("b")).entries) {
                    floatsOf(bench.job, *importanceOf(&entry, entry.sums->shape()));
                }
            });
        };
        for (const std::string& whole :
             {InputFile(bench.path("a")).readString(0, InputFile(bench.path("a")).size()), dat}) {
            QCOMPARE(readWhole(whole), "");
            for (size_t index = 0; index < whole.size(); ++index) {
                // Only the last tensor's padding, and the .dat form's note of its text, can be missing.
                const bool isWhole = whole == dat ? index == 21 : index >= whole.size() - 28;
                QCOMPARE(readWhole(whole.substr(0, index)).isEmpty(), isWhole);
                std::string changed = whole;
                changed[index] = static_cast<char>(~changed[index]);
                const QString error = readWhole(changed);
                QVERIFY2(error.isEmpty() || error.contains(bench.path("b").c_str()), qPrintable(error));
            }
        }
    }

    void fewTokensLeaveImportanceNearlyEven() {
        Bench bench;
        const ImportanceMatrix matrix = smallImportanceMatrix();
        const std::vector<float> rows =
            floatsOf(bench.job, *importanceOf(findImportance(matrix, "blk.0.ffn_gate_up_exps.weight"), {3, 8, 4}));
        QVERIFY(std::all_of(rows.begin(), rows.begin() + 4, [](float value) { return value == 1; }));
        QVERIFY(rows[4] == 1 && rows[7] > 0.75);
        QVERIFY(rows[8] == 1 && std::abs(rows[9] - 1.0 / 9) < 0.001 && rows[11] > 0 && rows[11] < 0.001);
    }
};

REGISTER_TEST(ImportanceTest)
#include "test_importance.moc"
