#include "support/fixtures.h"

#include "formats/open.h"
#include "formats/pytorch/pickle.h"
#include "formats/stores/hub_cache.h"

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
        row("GGUF version 1", "GGUF\x01\0\0\0"s);
        row("8 of 16 bytes missing", "GGUF\x03\0\0\0"s);
        row("text that starts \"Entry not found", "Entry not found");
        row("nothing but zeros", std::string(4096, '\0'));
        row("truncated to 3 bytes", "\x90\x01\0"s);
        row("before GGUF", "tjgg\x01\0\0\0 and more"s);
        row("version ET99 of ExecuTorch", "\x1c\0\0\0ET99eh00 and more"s);
        row("not a safetensors, PyTorch", "\x01\x02\x03 and then some more");
        row("zip directory is missing", "PK\x03\x04 and no more");
        row("3 of 77 bytes missing", oneTensor(R"("dtype": "F32", "shape": [2], "data_offsets": [0, 8])", 5));
        row("needs 12 bytes and has 8", oneTensor(R"("dtype": "F32", "shape": [3], "data_offsets": [0, 8])", 8));
        row("starts at byte 4", oneTensor(R"("dtype": "F32", "shape": [1], "data_offsets": [4, 8])", 8));
        row("lacks a valid", oneTensor(R"("dtype": "F32", "shape": [-2], "data_offsets": [0, 8])", 8));
        row("both named 'w'", safetensorsBytes(R"({"w": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]},
                                                   "w": {"dtype": "U8", "shape": [1], "data_offsets": [1, 2]}})",
                                               2));
        row("64 bits", oneTensor(R"("dtype": "F32", "shape": [4611686018427387904], "data_offsets": [0, 0])", 0));
        row("header is not valid JSON", safetensorsBytes("{oops", 0));
        row("header claims", "\xff\xff\xff\xff\xff\0\0\0{}"s);
        row("ends at 4", safetensorsBytes(R"({"a": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]},
                                              "b": {"dtype": "F32", "shape": [1], "data_offsets": [2, 6]}})",
                                          6));
    }

    void aBadFileNamesItsCause() {
        QFETCH(QByteArray, bytes);
        Bench bench;
        writeFile(bench.path("bad.safetensors"), bytes.toStdString());
        const QString message = errorOf([&] { openCheckpoint(bench.job, bench.path("bad.safetensors")); });
        VERIFY_CONTAINS(message, QTest::currentDataTag());
        VERIFY_CONTAINS(message, "bad.safetensors: ");
        VERIFY_CONTAINS(message, "; ");
    }

    void allThatTheListedShardsHoldBelongs() {
        Bench bench;
        writeShards(bench, R"("b": "model-00002-of-00002.safetensors")");
        for (const char* path : {"m", "m/model-00002-of-00002.safetensors", "m/model.safetensors.index.json"}) {
            const Checkpoint checkpoint = openCheckpoint(bench.job, bench.path(path));
            QCOMPARE(checkpoint.tensors.size(), 3U);
            QVERIFY(checkpoint.container.warnings.empty());
        }
    }

    void aBadIndexNamesItsCause() {
        Bench bench;
        for (const auto& [entry, cause] :
             {std::pair{R"("b": "gone.safetensors")", "gone.safetensors is missing"},
              {R"("c": "model-00002-of-00002.safetensors")", "does not hold 'c'"},
              {R"("b": "../m/model-00002-of-00002.safetensors")", "no file of this folder"}}) {
            writeShards(bench, entry);
            VERIFY_CONTAINS(errorOf([&] { openCheckpoint(bench.job, bench.path("m")); }), cause);
        }
    }

    void aDamagedSetListsWhatIsWhole() {
        Bench bench;
        writeShards(bench, R"("b": "model-00002-of-00002.safetensors", "stray": "model-00002-of-00002.safetensors",
                              "c": "gone.safetensors")");
        const fs::path second = bench.path("m/model-00002-of-00002.safetensors");
        fs::resize_file(second, fs::file_size(second) - 1);
        const Checkpoint checkpoint = openCheckpoint(bench.job, bench.path("m"), OnDamage::ListTheRest);
        QCOMPARE(checkpoint.tensors.size(), 2U);
        QCOMPARE(checkpoint.tensors[1].name, "b");
        QCOMPARE(checkpoint.container.damage.size(), 2U);
        VERIFY_CONTAINS(checkpoint.container.damage[0].c_str(), "gone.safetensors is missing");
        VERIFY_CONTAINS(checkpoint.container.damage[1].c_str(), "at least 1 of");
    }

    void shardsWithoutAnIndexAreFoundByNumber() {
        Bench bench;
        writeShards(bench, R"("b": "")");
        fs::remove(bench.path("m/model.safetensors.index.json"));
        QCOMPARE(openCheckpoint(bench.job, bench.path("m")).tensors.size(), 3U);
        fs::remove(bench.path("m/model-00001-of-00002.safetensors"));
        VERIFY_FAILS(openCheckpoint(bench.job, bench.path("m")), "model-00001-of-00002.safetensors is missing");
        QVERIFY(
            openCheckpoint(bench.job, bench.path("m/model-00002-of-00002.safetensors")).container.countsAreUncertain);
    }

    void aFolderWithTwoSetsCountsOneAndSaysWhich() {
        Bench bench;
        writeSafetensors(bench.job, bench.path("model.fp16.safetensors"), {{"half", normalTensor({2}, 1)}});
        writeSafetensors(bench.job, bench.path("model.safetensors"), {{"full", normalTensor({2}, 1)}});
        writeFile(bench.path("optimizer.pt"), "");
        const Checkpoint checkpoint = openCheckpoint(bench.job, bench.path(""));
        QCOMPARE(checkpoint.tensors.at(0).name, "full");
        VERIFY_CONTAINS(checkpoint.container.warnings.at(0).c_str(),
                        "2 sets of weights; model.safetensors is the one counted, and not model.fp16.safetensors");
    }

    void aFileThatIsReplacedOrCutGivesAnError() {
        Bench bench;
        const fs::path path = bench.path("m.safetensors");
        for (const bool replace : {true, false}) {
            writeSafetensors(bench.job, path, {{"a", normalTensor({200}, 1)}});
            const ModelPtr model = openModel(bench.job, path);
            const Reader reader = model->weights[0].values->prepare(bench.job);
            if (replace) {
                fs::copy_file(path, bench.path("new"));
                fs::rename(bench.path("new"), path);
            } else {
                fs::resize_file(path, 100);
                std::array<std::byte, 4> value{};
                VERIFY_FAILS(reader.values({199, 1}, value.data()), "changed while it was open");
            }
            VERIFY_FAILS(model->requireUnchanged(), "changed while it was open");
            VERIFY_FAILS(readAll(bench.job, *model->weights[0].values), "changed while it was open");
        }
    }

    void anUnknownElementTypeAffectsOnlyItsTensor() {
        Bench bench;
        writeFile(bench.path("m"), safetensorsBytes(R"( {"a": {"dtype": "F7", "shape": [8], "data_offsets": [0, 7]},
                                                         "b": {"dtype": "U8", "shape": [1], "data_offsets": [7, 8]}})",
                                                    8));
        const Checkpoint checkpoint = openCheckpoint(bench.job, bench.path("m"));
        VERIFY_FAILS(readAll(bench.job, *checkpoint.tensors.at(0).values), "no decoder for F7");
        QCOMPARE(readAll(bench.job, *checkpoint.tensors.at(1).values).size(), 1U);
    }

    void aConfigBelongsOnlyToStandardNames() {
        Bench bench;
        writeFile(bench.path("config.json"), "{}");
        for (const char* name : {"model.safetensors", "other.safetensors"}) {
            writeSafetensors(bench.job, bench.path(name), {{"a", normalTensor({2}, 1)}});
        }
        QCOMPARE(openCheckpoint(bench.job, bench.path("model.safetensors")).container.sideFiles.size(), 1U);
        QVERIFY(openCheckpoint(bench.job, bench.path("other.safetensors")).container.sideFiles.empty());
    }

    void aPickledCallStaysData() {
        const Pickle pickle("\x80\x02"
                            "cposix\nmkdir\nX\x01\0\0\0x\x85R."s,
                            "p");
        QCOMPARE(pickle.root().kind, PickleValue::Kind::Object);
        QCOMPARE(pickle.root().calledName(), std::string_view("posix.mkdir"));
        QCOMPARE(pickle.root().arguments->items.at(0)->text, std::string_view("x"));
    }

    void aBadPickleNamesItsCause() {
        VERIFY_FAILS(Pickle("\x80\x02X\xff\xff\xff\x7f", "p"), "ends early");
        VERIFY_FAILS(Pickle("\x80\x02R.", "p"), "not there");
        VERIFY_FAILS(Pickle("\x80\x02h\x05.", "p"), "never stored");
        VERIFY_FAILS(Pickle("\x80\x02}(Nu.", "p"), "key without a value");
        VERIFY_FAILS(Pickle("\x80\x02NNa.", "p"), "holds nothing");
        VERIFY_FAILS(Pickle("\x80\x02\xff.", "p"), "unknown opcode 0xff");
        VERIFY_FAILS(Pickle(std::string(limits::pickleInstructions + 1, 'N'), "p"), "passes the limit");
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
        QCOMPARE(modelTitle(models[0].path / "model.safetensors"), "org/name");
        QCOMPARE(modelTitle("runs/best/"), "best");
    }
};

REGISTER_TEST(FormatsTest)
#include "test_formats.moc"
