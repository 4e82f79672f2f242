// Where the tensors of an edited model go in a PyTorch file. tests/reference has PyTorch load such files.

#include "support/fixtures.h"

#include "export/writer.h"
#include "formats/pytorch/pickle.h"
#include "formats/pytorch/pickled.h"
#include "formats/pytorch/reader.h"
#include "formats/pytorch/tensor_pickler.h"
#include "formats/zip/writer.h"

using namespace ws;
using namespace ws::test;

namespace {

using Edits = std::function<void(Model&)>;

/// A training checkpoint whose tensors each hold their own number.
ModelPtr openTrainingFile(Bench& bench) {
    using namespace pickled;
    TensorPickler pickler;
    int count = 0;
    const auto tensor = [&] { return pickler.plain({DType::F32, {1, 1}, makeKey("test", count++)}, {}); };
    const std::string pickle = document(
        dictionary({text("model") + orderedDictionary({text("a.weight") + tensor(), text("b.weight") + tensor()}),
                    text("optimizer") +
                        dictionary({text("state") + dictionary({integer(0) + dictionary({text("step") + integer(3),
                                                                                         text("exp_avg") + tensor()})}),
                                    text("param_groups") + list({})}),
                    text("pair") + tuple({tensor(), tensor()}), text("epoch") + integer(7)}));
    ZipLayout layout;
    layout.add("archive/data.pkl", std::ssize(pickle));
    for (int storage = 0; storage < count; ++storage) {
        layout.add(fmt::format("archive/data/{}", storage), sizeof(float));
    }
    const OutputFile file(bench.path("source.pt"), "source.pt");
    ZipWriter zip(layout, file);
    zip.write(0, 0, pickle.data(), std::ssize(pickle));
    for (size_t entry = 1; entry < layout.entries().size(); ++entry) {
        const auto value = static_cast<float>(entry);
        zip.write(entry, 0, &value, sizeof value);
    }
    zip.finish();
    return openModel(bench.job, bench.path("source.pt"));
}

std::string structureOf(const PickleValue& value) {
    if (value.calledName().starts_with("torch.")) {
        return "T";
    }
    std::vector<std::string> parts;
    parts.reserve(value.entries.size() + value.items.size());
    for (const auto& [key, child] : value.entries) {
        parts.push_back(structureOf(*key) + ":" + structureOf(*child));
    }
    for (const PickleValue* item : value.items) {
        parts.push_back(structureOf(*item));
    }
    switch (value.kind) {
    case PickleValue::Kind::None:
        return "None";
    case PickleValue::Kind::Integer:
        return std::to_string(value.integer);
    case PickleValue::Kind::Text:
        return std::string(value.text);
    default:
        return "{" + join(parts, " ") + "}";
    }
}

Weight& named(Model& model, const std::string& id) {
    return *std::ranges::find(model.weights, id, &Weight::id);
}

/// The export's structure, if it opens with the edited model's names and values.
QString exported(const Edits& edit) {
    Bench bench;
    const ModelPtr source = openTrainingFile(bench);
    EditedModel edited = applyRecipe(bench.job, *source, {}, cpuBackend());
    edit(edited.model);
    writeExport(bench.job, *source, planExport(edited, Target::Source), bench.path("out.pt"), false);
    const ModelPtr result = openModel(bench.job, bench.path("out.pt"));
    for (const Weight& weight : edited.model.weights) {
        if (!weight.isDropped &&
            floatsOf(bench.job, *result->require(weight.name).values) != floatsOf(bench.job, *weight.values)) {
            return QString::fromStdString("wrong values in " + weight.name);
        }
    }
    const Pickle pickle(objectsPickleOf(result->container.weightFiles.front()), "out.pt");
    return QString::fromStdString(structureOf(pickle.root()));
}

} // namespace

class PyTorchFileTest : public QObject {
    Q_OBJECT

private slots:
    void renamedTensorsFollowTheirNames() {
        VERIFY_CONTAINS(exported([](Model& model) { named(model, "model.a.weight").name = "model.z.weight"; }),
                        "{model:{z.weight:T b.weight:T} optimizer:");
        VERIFY_CONTAINS(exported([](Model& model) {
                            std::swap(named(model, "model.a.weight").name, named(model, "model.b.weight").name);
                        }),
                        "{model:{a.weight:T b.weight:T} optimizer:");
        QCOMPARE(exported([](Model& model) {
                     named(model, "model.a.weight").name = "a.weight";
                     named(model, "model.b.weight").name = "b.weight";
                 }),
                 "{optimizer:{state:{0:{step:3 exp_avg:T}} param_groups:{}} pair:{T T} epoch:7 a.weight:T b.weight:T}");
    }

    void aNameThatIsTakenIsRefused() {
        for (const char* name : {"epoch", "optimizer", "model.b.weight"}) {
            VERIFY_FAILS(exported([&](Model& model) { named(model, "model.a.weight").name = name; }),
                         "would both be named");
        }
    }

    void droppedTensorsLeaveWhatStillLoads() {
        QCOMPARE(exported([](Model& model) {
                     for (const char* id : {"model.a.weight", "optimizer.state.0.exp_avg", "pair.0"}) {
                         named(model, id).isDropped = true;
                     }
                 }),
                 "{model:{b.weight:T} optimizer:{state:{} param_groups:{}} pair:{None T} epoch:7}");
    }

    void partsAndNewWeightsJoinTheirDictionary() {
        VERIFY_CONTAINS(
            exported([](Model& model) {
                Weight& weight = named(model, "model.a.weight");
                const std::vector<StoredTensor> parts{{"_orig", weight.values}, {"_mask", tensorOf({1, 1}, {0})}};
                weight.packing = std::make_shared<Packing>(Packing{"masked", DType::F32, DType::F32, parts});
                weight.values = parts[1].values;
                const TensorPtr added = tensorOf({2}, {8, 9});
                model.weights.push_back({"new", "model.c.bias", Role::Bias, added, added});
            }),
            "{model:{a.weight_orig:T a.weight_mask:T b.weight:T c.bias:T} optimizer:");
    }
};

REGISTER_TEST(PyTorchFileTest)
#include "test_pytorch_file.moc"
