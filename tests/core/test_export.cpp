#include "support/fixtures.h"

#include "base/system.h"
#include "compute/loader.h"
#include "export/writer.h"
#include "model/counts.h"

#include <sys/resource.h>

using namespace ws;
using namespace ws::test;

namespace {

/// A GPT-2 whose matrices span several chunks and end in part of a block.
ModelPtr openGpt2(Bench& bench, DType dtype) {
    writeSafetensors(bench.job, bench.path("source/model.safetensors"),
                     {{"wte.weight", normalTensor({1001, 301}, 1, dtype)},
                      {"h.0.attn.c_attn.weight", normalTensor({301, 903}, 2, dtype)},
                      {"h.0.mlp.c_proj.weight", normalTensor({1205, 301}, 3, dtype)},
                      {"ln_f.weight", normalTensor({301}, 4, dtype)}});
    writeFile(bench.path("source/config.json"), R"({"model_type": "gpt2", "vocab_size": 1001, "n_embd": 301})");
    writeFile(bench.path("source/README.md"), "the source's card");
    return openModel(bench.job, bench.path("source"));
}

ExportPlan planOf(const Model& source, const Recipe& recipe, Target target = Target::Folder,
                  const BackendPtr& backend = cpuBackend()) {
    Bench bench;
    return planExport(applyRecipe(bench.job, source, recipe, backend), target);
}

const Step pruneGlobally{PruneStep{{0.4}, true}};
const Step padVocabulary{PadStep()};
const Step quantize{QuantizeStep()};

/// Makes writes past a size fail, as a full disk does.
class FileSizeLimit {
public:
    explicit FileSizeLimit(rlim_t bytes) {
        prepareProcess();
        getrlimit(RLIMIT_FSIZE, &original_);
        const rlimit lowered{bytes, original_.rlim_max};
        setrlimit(RLIMIT_FSIZE, &lowered);
    }
    ~FileSizeLimit() { setrlimit(RLIMIT_FSIZE, &original_); }

private:
    rlimit original_{};
};

} // namespace

class ExportTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void thePreviewIsTheExport() {
        for (const DType dtype : {DType::BF16, DType::F32}) {
            Bench bench;
            const ModelPtr source = openGpt2(bench, dtype);
            for (const Recipe& recipe : std::vector<Recipe>{{},
                                                            {{pruneGlobally}},
                                                            {{{PruneStep{{0.3}}}, {CastStep{DType::F16}}}},
                                                            {{pruneGlobally, padVocabulary, quantize}}}) {
                const ExportPlan plan = planOf(*source, recipe);
                const Outcome preview = previewExport(bench.job, *source, plan.edited.model, Coverage::AllWeights);
                const Outcome written = writeExport(bench.job, *source, plan, bench.path("out"), true);
                const ModelPtr reopened = openModel(bench.job, bench.path("out"));
                QCOMPARE(plan.bytes(), weightFileBytes(*reopened));
                for (size_t index = 0; index < source->weights.size(); ++index) {
                    const Weight& weight = plan.edited.model.weights[index];
                    const std::vector<float> values = floatsOf(bench.job, *reopened->require(weight.name).values);
                    QCOMPARE(weight.values->shape(), reopened->require(weight.name).values->shape());
                    QVERIFY(floatsOf(bench.job, *weight.values) == values);
                    const Change before = preview.weights[index].change.value_or(Change());
                    const Change after = written.weights[index].change.value_or(Change());
                    QCOMPARE(before.elements, std::ssize(values));
                    QCOMPARE(before.zeros, std::ranges::count(values, 0.0F));
                    QCOMPARE(after.zeros, before.zeros);
                    QVERIFY(std::abs(before.rmse() - after.rmse()) <= 1e-6 * after.rmse());
                }
            }
        }
    }

    void undoAndEditingTheLastStepRescanNothingBeforeIt() {
        for (const DType dtype : {DType::BF16, DType::F32}) {
            Bench bench;
            const ModelPtr source = openGpt2(bench, dtype);
            const auto bytesToPreview = [&](const Recipe& recipe) {
                const int64_t before = bytesRead(*source);
                previewExport(bench.job, *source, planOf(*source, recipe).edited.model, Coverage::EditedWeights);
                return bytesRead(*source) - before;
            };
            const int64_t linearBytes = (301 * 903 + 1205 * 301) * bytesOf(dtype);
            const int64_t embeddingBytes = bytesOf(dtype) * 1001 * 301;
            QVERIFY(bytesToPreview({{pruneGlobally}}) >= linearBytes);

            // Adding or editing a last step reads only its own tensor, once. Undoing reads nothing.
            QCOMPARE(bytesToPreview({{pruneGlobally, {PadStep{.size = 64, .value = 0}}}}), embeddingBytes);
            QCOMPARE(bytesToPreview({{pruneGlobally, {PadStep{.size = 100, .value = 0}}}}), embeddingBytes);
            QCOMPARE(bytesToPreview({{pruneGlobally, {PadStep{.size = 64, .value = 0}}}}), 0);
            QCOMPARE(bytesToPreview({{pruneGlobally}}), 0);

            // On the same tensors, the last step computes its result but finds no threshold again.
            QVERIFY(bytesToPreview({{pruneGlobally, {CastStep{DType::F16}}}}) > 0);
            const int64_t before = bytesRead(*source);
            const ExportPlan quantized = planOf(*source, {{pruneGlobally, quantize}});
            for (const Weight& weight : quantized.edited.model.weights) {
                weight.values->prepare(bench.job);
            }
            QCOMPARE(bytesRead(*source), before);
        }
    }

    void movingASliderOver16BitWeightsReadsNothing() {
        Bench bench;
        const ModelPtr source = openGpt2(bench, DType::BF16);
        previewExport(bench.job, *source, planOf(*source, {{pruneGlobally}}).edited.model, Coverage::EditedWeights);
        const int64_t before = bytesRead(*source);
        const Change total =
            previewExport(bench.job, *source, planOf(*source, {{{PruneStep{{0.7}, true}}}}).edited.model,
                          Coverage::EditedWeights)
                .alteredTotal;
        QCOMPARE(total.zeros, Amount{0.7}.of(total.elements));
        QCOMPARE(bytesRead(*source), before);
    }

    void theBytesDoNotDependOnThreadsCacheOrDevice() {
        Bench bench(1);
        const ModelPtr source = openGpt2(bench, DType::F32);
        const Recipe recipe{{pruneGlobally, padVocabulary, quantize}};
        writeExport(bench.job, *source, planOf(*source, recipe, Target::Safetensors), bench.path("one"), false);

        Workspace forgetful(5, 0);
        Job job(forgetful);
        const auto findDriver = [] { return detectNvidiaDriver(fakeFolder("driver") / "libcuda.so.1"); };
        const ExportPlan plan =
            planOf(*source, recipe, Target::Safetensors,
                   chooseBackend({DeviceRequest::Kind::Cuda}, 5, findDriver, findCudaModules(fakeFolder("faithful"))));
        writeExport(job, *source, plan, bench.path("five"), false);
        QCOMPARE(plan.edited.device(), "cuda:0");
        QVERIFY(readTextFile(bench.path("one")) == readTextFile(bench.path("five")));
    }

    void replacingAFolderKeepsWhatIsNotTheModels() {
        Bench bench;
        writeFile(bench.path("source/tokenizer.json"), "{}");
        const ModelPtr source = openGpt2(bench, DType::BF16);
        for (const char* name :
             {"model-00001-of-00002.safetensors", "model.safetensors.index.json", "vocab.txt", "config.json",
              "README.md", "optimizer.pt", "mine.safetensors", "runs/1/log.txt", ".git/HEAD"}) {
            writeFile(bench.path("out") / name, "old");
        }
        fs::create_symlink("nowhere", bench.path("out/link"));
        VERIFY_FAILS(writeExport(bench.job, *source, planOf(*source, {}), bench.path("out"), false), "already exists");
        const Outcome outcome = writeExport(bench.job, *source, planOf(*source, {}), bench.path("out/"), true);
        QCOMPARE(namesIn(bench.path("out")),
                 (QStringList{".git", "README.md", "config.json", "link", "mine.safetensors", "model.safetensors",
                              "optimizer.pt", "runs", "tokenizer.json"}));
        for (const char* name : {"README.md", "optimizer.pt", "runs/1/log.txt", ".git/HEAD"}) {
            QCOMPARE(readTextFile(bench.path("out") / name), "old");
        }
        QCOMPARE(readTextFile(bench.path("out/config.json")), readTextFile(bench.path("source/config.json")));
        VERIFY_CONTAINS(outcome.warnings.at(0).c_str(), "README.md was kept");
        QCOMPARE(namesIn(bench.path("")), (QStringList{"out", "source"}));
    }

    void replacingAFolderReplacesTheStagesOfItsModel() {
        Bench bench;
        writeSafetensors(bench.job, bench.path("source/2_Dense/model.safetensors"), {{"new", normalTensor({2}, 1)}});
        writeFile(bench.path("source/modules.json"), R"([{"path": ""}, {"path": "2_Dense"}])");
        const ModelPtr source = openGpt2(bench, DType::BF16);
        for (const char* name : {"model.safetensors", "2_Dense/model.safetensors", "2_Dense/notes.txt"}) {
            writeFile(bench.path("out") / name, "old");
        }
        QVERIFY(writeExport(bench.job, *source, planOf(*source, {}), bench.path("out"), true).warnings.empty());
        QCOMPARE(openModel(bench.job, bench.path("out/2_Dense/model.safetensors"))->weights.at(0).name, "new");
        QCOMPARE(readTextFile(bench.path("out/2_Dense/notes.txt")), "old");
    }

    void aConfigThatBelongsToNoModelIsNotReplaced() {
        Bench bench;
        const ModelPtr source = openGpt2(bench, DType::BF16);
        writeFile(bench.path("project/config.json"), "settings");
        VERIFY_FAILS(writeExport(bench.job, *source, planOf(*source, {}), bench.path("project"), true),
                     "belongs to no model");
        QCOMPARE(readTextFile(bench.path("project/config.json")), "settings");
    }

    void theSourceIsNeverTheDestination() {
        Bench bench;
        const ModelPtr source = openGpt2(bench, DType::BF16);
        fs::create_directory_symlink("source", bench.path("alias"));
        for (const char* name : {"source", "alias", "", "alias/model.safetensors", "source/../source/",
                                 "absent/../source", "absent/../alias/model.safetensors"}) {
            VERIFY_FAILS(writeExport(bench.job, *source, planOf(*source, {}, targetOf(bench.path(name))),
                                     bench.path(name), true),
                         "never modified");
        }
        VERIFY_FAILS(dumpWeight(bench.job, *source, source->weights[0], bench.path("source/config.json"), true),
                     "never modified");
    }

    void aFailedOrCancelledExportLeavesTheOldOutput() {
        Bench bench;
        const ModelPtr source = openGpt2(bench, DType::BF16);
        for (const auto& [output, weights] :
             {std::pair{"out", "out/model.safetensors"}, {"out.safetensors", "out.safetensors"}}) {
            writeFile(bench.path(weights), "old");
            const QStringList before = namesIn(bench.path(""));
            const fs::path destination = bench.path(output);
            const ExportPlan plan = planOf(*source, {{quantize}}, targetOf(output));
            for (const int64_t room : {int64_t{10}, plan.bytes() / 2, plan.bytes() - 1}) {
                const QString message = errorOf([&] {
                    const FileSizeLimit limit(static_cast<rlim_t>(room));
                    writeExport(bench.job, *source, plan, destination, true);
                });
                VERIFY_CONTAINS(message, "writing failed");
            }

            Job job(bench.workspace);
            ExportPlan cancelling = plan;
            const TensorPtr last = plan.edited.model.weights.back().values;
            cancelling.edited.model.weights.back().values =
                makeTensor(last->dtype(), last->shape(), last->key(), [&](Job&) {
                    return Reader{[&](Range range, std::byte* out) {
                        std::fill_n(out, range.count * bytesOf(last->dtype()), std::byte{0});
                        job.cancel();
                    }};
                });
            QVERIFY_THROWS_EXCEPTION(Cancelled, writeExport(job, *source, cancelling, destination, true));
            QCOMPARE(readTextFile(bench.path(weights)), "old");
            QCOMPARE(namesIn(bench.path("")), before);
        }
    }
};

REGISTER_TEST(ExportTest)
#include "test_export.moc"
