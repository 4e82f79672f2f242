#include "support/fixtures.h"

#include "base/system.h"
#include "model/counts.h"
#include "model/training.h"

using namespace ws;
using namespace ws::test;

namespace {

/// A 4-bit weight whose state records `shape`, in `storageBytes` of `storage`, with one scale for each block.
ModelPtr open4Bit(Bench& bench, const std::string& shape, DType storage, int64_t storageBytes, int64_t blocks) {
    const std::string state = R"({"quant_type": "nf4", "blocksize": 64, "dtype": "float16", "shape": )" + shape + "}";
    writeSafetensors(
        bench.job, bench.path("packed.safetensors"),
        {{"fc.weight", memoryTensor(storage, {storageBytes / bytesOf(storage), 1},
                                    std::string(static_cast<size_t>(storageBytes), 'x'))},
         {"fc.weight.absmax", normalTensor({blocks}, 1)},
         {"fc.weight.quant_map", normalTensor({16}, 2)},
         {"fc.weight.quant_state.bitsandbytes__nf4", memoryTensor(DType::U8, {std::ssize(state)}, state)}});
    return openModel(bench.job, bench.path("packed.safetensors"));
}

} // namespace

class ModelTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void storageOfAnyTypeHoldsTwoParametersAByte() {
        Bench bench;
        for (const DType storage : {DType::U8, DType::BF16, DType::F16, DType::F32}) {
            for (const char* shape : {"[8, 16]", "null"}) {
                const ModelPtr model = open4Bit(bench, shape, storage, 64, 2);
                QCOMPARE(model->weights.size(), 1U);
                QCOMPARE(countParameters(*model).total, 128);
                QCOMPARE(countParameters(*model).trainable, 0);
                QVERIFY(model->container.warnings.empty());
            }
        }
    }

    void theRecordedShapeWins() {
        Bench bench;
        const ModelPtr padded = open4Bit(bench, "[3, 5]", DType::U8, 8, 1);
        QCOMPARE(countParameters(*padded).total, 15);
        QVERIFY(padded->container.warnings.empty());

        const ModelPtr roomy = open4Bit(bench, "[3, 5]", DType::U8, 9, 1);
        QCOMPARE(countParameters(*roomy).total, 15);
        VERIFY_CONTAINS(roomy->container.warnings.at(0).c_str(), "15 parameters and its storage holds 18");

        const ModelPtr cramped = open4Bit(bench, "[8, 16]", DType::BF16, 32, 2);
        QCOMPARE(countParameters(*cramped).total, 128);
        VERIFY_CONTAINS(cramped->container.warnings.at(0).c_str(), "128 parameters and its storage holds 64");
        VERIFY_FAILS(readAll(bench.job, *cramped->weights[0].values), "do not fit its shape");
    }

    void aQuantizationThatIsNotDecodedIsSaid() {
        Bench bench;
        writeSafetensors(bench.job, bench.path("hqq.safetensors"),
                         {{"fc.W_q", memoryTensor(DType::U8, {2, 2}, "abcd")}, {"fc.scale", normalTensor({2}, 1)}});
        const ModelPtr model = openModel(bench.job, bench.path("hqq.safetensors"));
        QVERIFY(!model->countsAreExact());
        VERIFY_CONTAINS(model->container.warnings.at(0).c_str(), "does not decode");
    }

    void freezingFollowsTiesAndSparesPackedWeights() {
        Bench bench;
        Model model = *open4Bit(bench, "[8, 16]", DType::U8, 64, 2);
        const TensorPtr shared = normalTensor({3, 4}, 1);
        model.weights.push_back({"a.wte", "a.wte", Role::Embedding, shared, shared});
        model.weights.push_back({"a.norm", "a.norm", Role::Norm, normalTensor({4}, 2), nullptr});
        model.weights.push_back({.id = "head",
                                 .name = "head",
                                 .role = Role::Head,
                                 .values = shared,
                                 .reference = shared,
                                 .tiedTo = "a.wte"});
        const ModuleTree tree = buildModuleTree(model);
        const auto node = [&](const char* label) {
            return static_cast<size_t>(std::ranges::find(tree.nodes, label, &ModuleTree::Node::label) -
                                       tree.nodes.begin());
        };
        TrainingChoice training(model, tree);
        QCOMPARE(training.trainable(), 16);
        QCOMPARE(training.stateOf(node("fc.weight")), TrainingChoice::State::CannotTrain);
        training.setTrains(node("head"), false);
        QCOMPARE(training.trainable(), 4);
        QCOMPARE(training.stateOf(node("a")), TrainingChoice::State::Mixed);
        QVERIFY(!training.isAsSaved());
        training.setTrains(0, true);
        QCOMPARE(training.trainable(), 16);
        QVERIFY(training.isAsSaved());
    }

    void rolesFollowNamesAndShapes() {
        const auto role = [](const char* name, const Shape& shape) {
            return roleName(guessRole(name, DType::F32, shape));
        };
        QCOMPARE(role("h.0.attn.c_attn.weight", {4, 12}), "linear");
        QCOMPARE(role("h.0.attn.bias", {1, 1, 8, 8}), "buffer");
        QCOMPARE(role("h.0.attn.c_attn.bias", {12}), "bias");
        QCOMPARE(role("wpe.weight", {8, 4}), "embedding");
        QCOMPARE(role("output.weight", {8, 4}), "head");
        QCOMPARE(role("layer.0.output.weight", {8, 4}), "linear");
        QCOMPARE(role("embeddings.patch_embeddings.projection.weight", {8, 3, 2, 2}), "convolution");
        QCOMPARE(role("optimizer.state.0.step", {}), "optimizer");
        QCOMPARE(role("scheduler.weight", {8, 4}), "linear");
    }

    void openingReadsNoValues() {
        Bench bench;
        const ModelPtr model = openModel(bench.job, sampleModelFolder());
        QVERIFY(bytesRead(*model) < 8192);
        int64_t folderBytes = 0;
        for (const auto& entry : fs::directory_iterator(sampleModelFolder())) {
            folderBytes += static_cast<int64_t>(entry.file_size());
        }
        QVERIFY(folderBytes < 2'000'000);
    }

    void theTreeRollsUpCountsAndJoinsLoneChildren() {
        Bench bench;
        writeSafetensors(bench.job, bench.path("tree.safetensors"),
                         {{"m.h.10.fc.weight", normalTensor({2, 3}, 1)},
                          {"m.h.2.fc.weight", normalTensor({2, 2}, 2)},
                          {"m.h.2.fc.bias", normalTensor({2}, 3)},
                          {"m", normalTensor({1}, 4)}});
        const ModuleTree tree = buildModuleTree(*openModel(bench.job, bench.path("tree.safetensors")));
        QStringList nodes;
        for (const ModuleTree::Node& node : tree.nodes) {
            nodes.append(QString("%1=%2").arg(node.label.c_str()).arg(node.parameters));
        }
        QCOMPARE(nodes, (QStringList{"=13", "m=1", "m.h=12", "2.fc=6", "bias=2", "weight=4", "10.fc.weight=6"}));
    }
};

REGISTER_TEST(ModelTest)
#include "test_model.moc"
