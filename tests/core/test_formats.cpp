#include "support/fixtures.h"

#include "formats/hub_cache.h"
#include "formats/open.h"
#include "formats/pytorch/pickle.h"

using namespace ws;
using namespace ws::test;
using namespace std::string_literals;

namespace {

std::string oneTensor(const std::string& description, size_t dataBytes) {
    return safetensorsBytes(R"({"w": {)" + description + "}}", dataBytes);
}

void writeShards(Bench& bench, const std::string& weightMap) {
    writeSafetensors(bench.job, bench.path("m/model-00001-of-00002.safetensors"), {{"a", normalTensor({2}, 1)}});
    writeSafetensors(bench.job, bench.path("m/model-00002-of-00002.safetensors"),
                     {{"b", normalTensor({3}, 2)}, {"stray", normalTensor({1}, 3)}});
    writeFile(bench.path("m/model.safetensors.index.json"),
              R"({"weight_map": {"a": "model-00001-of-00002.safetensors", )" + weightMap + "}}");
}

} // namespace

class FormatsTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void aBadFileNamesItsCause_data() {
        QTest::addColumn<QByteArray>("bytes");
        const auto row = [](const char* cause, const std::string& bytes) {
            QTest::newRow(cause) << QByteArray::fromStdString(bytes);
        };
        row("is empty", "");
        row("Git LFS pointer", "version https://git-lfs.github.com/spec/v1\n");
        row("HTML page", "\n<!DOCTYPE html><html>");
        row("GGUF file", "GGUF\x03\0\0\0"s);
        row("neither a safetensors nor", "just some text, {with a brace}");
        row("zip directory is missing", "PK\x03\x04 and no more");
        row("3 of 77 bytes missing", oneTensor(R"("dtype": "F32", "shape": [2], "data_offsets": [0, 8])", 5));
        row("needs 12 bytes and has 8", oneTensor(R"("dtype": "F32", "shape": [3], "data_offsets": [0, 8])", 8));
        row("starts at byte 4", oneTensor(R"("dtype": "F32", "shape": [1], "data_offsets": [4, 8])", 8));
        row("lacks a valid", oneTensor(R"("dtype": "F32", "shape": [-2], "data_offsets": [0, 8])", 8));
        row("element type F7", oneTensor(R"("dtype": "F7", "shape": [2], "data_offsets": [0, 8])", 8));
        row("64 bits", oneTensor(R"("dtype": "F32", "shape": [4611686018427387904], "data_offsets": [0, 0])", 0));
        row("header is not valid JSON", safetensorsBytes("{oops", 0));
        row("header claims", "\xff\xff\xff\xff\xff\0\0\0{}"s);
        row("ends at 4", safetensorsBytes(R"({"a": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]},
                                              "b": {"dtype": "F32", "shape": [1], "data_offsets": [2, 6]}})",
                                          6));
    }

    void aBadFileNamesItsCause() {
        QFETCH(QByteArray, bytes);
        const Bench bench;
        writeFile(bench.path("bad.safetensors"), bytes.toStdString());
        const QString message = errorOf([&] { openCheckpoint(bench.path("bad.safetensors")); });
        VERIFY_CONTAINS(message, QTest::currentDataTag());
        VERIFY_CONTAINS(message, "bad.safetensors: ");
        VERIFY_CONTAINS(message, "; ");
    }

    void theIndexDecidesWhatBelongs() {
        Bench bench;
        writeShards(bench, R"("b": "model-00002-of-00002.safetensors")");
        for (const char* path : {"m", "m/model-00002-of-00002.safetensors", "m/model.safetensors.index.json"}) {
            const Checkpoint checkpoint = openCheckpoint(bench.path(path));
            QCOMPARE(checkpoint.tensors.size(), 2U);
            VERIFY_CONTAINS(checkpoint.container.warnings.at(0).c_str(), "stray");
        }
    }

    void aBadIndexNamesItsCause() {
        Bench bench;
        for (const auto& [entry, cause] :
             {std::pair{R"("b": "gone.safetensors")", "gone.safetensors is missing"},
              {R"("c": "model-00002-of-00002.safetensors")", "does not hold 'c'"},
              {R"("b": "../m/model-00002-of-00002.safetensors")", "no file of this folder"}}) {
            writeShards(bench, entry);
            VERIFY_CONTAINS(errorOf([&] { openCheckpoint(bench.path("m")); }), cause);
        }
    }

    void aConfigBelongsOnlyToStandardNames() {
        Bench bench;
        writeFile(bench.path("config.json"), "{}");
        for (const char* name : {"model.safetensors", "other.safetensors"}) {
            writeSafetensors(bench.job, bench.path(name), {{"a", normalTensor({2}, 1)}});
        }
        QCOMPARE(openCheckpoint(bench.path("model.safetensors")).container.sideFiles.size(), 1U);
        QVERIFY(openCheckpoint(bench.path("other.safetensors")).container.sideFiles.empty());
    }

    void aPickledCallStaysData() {
        const Pickle pickle("\x80\x02"
                            "cposix\nmkdir\nX\x01\0\0\0x\x85R."s,
                            "p");
        QCOMPARE(pickle.root().kind, PickleValue::Kind::Object);
        QCOMPARE(pickle.root().callable->text, "posix.mkdir");
        QCOMPARE(pickle.root().arguments->items.at(0)->text, "x");
    }

    void aBadPickleNamesItsCause() {
        VERIFY_FAILS(Pickle("\x80\x02X\xff\xff\xff\x7f", "p"), "ends early");
        VERIFY_FAILS(Pickle("\x80\x02R.", "p"), "not there");
        VERIFY_FAILS(Pickle("\x80\x02h\x05.", "p"), "never stored");
        VERIFY_FAILS(Pickle("\x80\x02}(Nu.", "p"), "key without a value");
        VERIFY_FAILS(Pickle(std::string(3'000'000, 'N'), "p"), "more than");
    }

    void cachedModelsAreListedByName() {
        const Bench bench;
        writeFile(bench.path("models--org--name/refs/main"), "abc1");
        writeFile(bench.path("models--org--name/snapshots/abc1/model.safetensors"), "");
        writeFile(bench.path("models--org--tokenizer/refs/main"), "def2");
        writeFile(bench.path("models--org--tokenizer/snapshots/def2/vocab.txt"), "");
        const auto models = listCachedModels(bench.path(""));
        QCOMPARE(models.size(), 1U);
        QCOMPARE(models[0].name, "org/name");
        QCOMPARE(modelTitle(models[0].folder / "model.safetensors"), "org/name");
        QCOMPARE(modelTitle("runs/best/"), "best");
    }
};

QTEST_GUILESS_MAIN(FormatsTest)
#include "test_formats.moc"
