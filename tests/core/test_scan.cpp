// The background scan and what is built on it. The threaded tests are meant for the "tsan" preset too.

#include "support/fixtures.h"

#include "analysis/listing/arrangement.h"
#include "analysis/pictures/depth_profile.h"
#include "analysis/pictures/heatmap.h"
#include "analysis/pictures/treemap.h"
#include "base/job_lane.h"

#include <future>
#include <numeric>

using namespace ws;
using namespace ws::test;

namespace {

/// Layer n holds only the value n. Every tenth is large enough for all the workers.
ModelPtr layeredModel(Bench& bench, int layers) {
    std::map<std::string, TensorPtr> tensors;
    for (int layer = 0; layer < layers; ++layer) {
        const Shape shape{layer % 10 == 0 ? 9 * chunkElements / 64 : layer, 64};
        tensors["layers." + std::to_string(layer) + ".fc.weight"] = tensorOf(
            shape, std::vector(static_cast<size_t>(elementCount(shape)), static_cast<float>(layer)), DType::BF16);
    }
    writeSafetensors(bench.job, bench.path("m.safetensors"), tensors);
    return openModel(bench.job, bench.path("m.safetensors"));
}

JobLane::Work untilCancelled(std::function<void(Job&)> work) {
    return [work = std::move(work)](Job& job) {
        try {
            work(job);
        } catch (const Cancelled&) {
            return;
        }
    };
}

} // namespace

class ScanTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void preferredWeightsComeFirst() {
        Bench bench;
        const ModelPtr model = layeredModel(bench, 60);
        ModelScan scan(model);
        scan.prefer({59, 50});
        std::jthread scanner([&] { scan.run(bench.job); });
        while (scan.find(0) == nullptr) {
            std::this_thread::yield();
        }
        QVERIFY(scan.find(59) != nullptr && scan.find(50) != nullptr);
    }

    void aScanSurvivesBeingRestartedWhileOthersReadAndDraw() {
        Bench bench(4);
        const ModelPtr model = layeredModel(bench, 60);
        const ModuleTree tree = buildModuleTree(*model);
        const auto scan = std::make_shared<ModelScan>(model);
        JobLane background(bench.workspace, Priority::Background);
        for (int round = 0; round < 200; ++round) {
            // This lane ends while its job runs, as those of a closed model do.
            JobLane interactive(bench.workspace, Priority::Interactive);
            background.submit(untilCancelled([scan](Job& job) { scan->run(job); }), JobLane::Running::Cancel);
            interactive.submit(untilCancelled([model, round](Job& job) {
                                   heatmapOf(job, *model->weights[0].values, {{round, 9000}, {0, 64}}, 64, 30 + round);
                               }),
                               JobLane::Running::Finish);
            scan->prefer({static_cast<size_t>(round % 60)});
            QCOMPARE(arrange(tree, {model, scan}, WeightFilter(""), {Ordering::By::Measure}).children.size(), 60U);
            QVERIFY(background.progress().value_or(Job::Progress{"", 0}).fraction <= 1);
            round % 3 == 0 ? background.stop() : void();
        }
        std::promise<void> ended;
        background.submit(
            [&](Job& job) {
                scan->run(job);
                ended.set_value();
            },
            JobLane::Running::Cancel);
        ended.get_future().wait();
        QCOMPARE(scan->ended(), 60U);
        for (size_t layer = 0; layer < 60; ++layer) {
            QCOMPARE(scan->find(layer)->mean, static_cast<double>(layer));
            QCOMPARE(scan->find(layer)->finite, model->weights[layer].values->elements());
        }
    }

    void aTreemapFillsItsBoxInProportion() {
        Bench bench;
        const ModelPtr model = layeredModel(bench, 10);
        const ModuleTree tree = buildModuleTree(*model);
        const std::vector<int64_t> sizes = nodeSizes(tree, *model, false);
        const size_t layers = tree.nodes[0].children.front();
        const std::vector<TreemapTile> tiles = layOutTreemap(tree, sizes, layers, {0, 0, 900, 500});
        QCOMPARE(tiles.size(), 10U);
        for (const TreemapTile& tile : tiles) {
            const Box& box = tile.box;
            const double share = static_cast<double>(sizes[tile.node]) / static_cast<double>(sizes[0]);
            QVERIFY(std::abs(box.width * box.height - share * 900 * 500) < 1e-3);
            QVERIFY(box.x + box.width < 900.001 && box.y + box.height < 500.001);
            QCOMPARE(std::ranges::count_if(tiles,
                                           [&](const TreemapTile& other) {
                                               return other.box.contains(box.x + box.width / 2, box.y + box.height / 2);
                                           }),
                     1);
        }
    }

    void oneExpertsOutlierShowsByDepthAndInItsModule() {
        Bench bench;
        writeSafetensors(bench.job, bench.path("m.safetensors"),
                         {{"h.0.experts.0.up.weight", tensorOf({3, 1}, {1, 1, 1})},
                          {"h.0.experts.1.up.weight", tensorOf({1, 1}, {-9})}});
        const ModelPtr model = openModel(bench.job, bench.path("m.safetensors"));
        const auto scan = std::make_shared<ModelScan>(model);
        scan->run(bench.job);
        for (const auto& [measure, expected] :
             {std::pair{Measure::Largest, 9.0}, {Measure::Min, -9.0}, {Measure::Mean, -4.0}}) {
            QCOMPARE(depthLines(kindsByDepth(*model), KindGroup::Weights, {model, scan}, measure)[0].values[0],
                     expected);
        }
        for (const auto& [rollup, expected] :
             {std::pair{Rollup::OfLargest, 1.0}, {Rollup::Highest, 9.0}, {Rollup::Mean, 3.0}}) {
            QCOMPARE(nodeValues(buildModuleTree(*model), {1, 9}, rollup)[0].value_or(0), expected);
        }
    }

    void depthCountsBlocksAcrossStagesAndSharesItAmongExperts() {
        Bench bench;
        std::map<std::string, TensorPtr> tensors;
        for (const char* name :
             {"layer1.0.conv.weight", "layer1.1.conv.weight", "layer2.0.conv.weight", "moe.0.experts.0.up.weight",
              "moe.0.experts.1.up.weight", "moe.1.experts.0.up.weight", "head.1.weight"}) {
            tensors[name] = normalTensor({2, 2}, 1);
        }
        writeSafetensors(bench.job, bench.path("m.safetensors"), tensors);
        std::map<std::string, Shape> depths;
        for (const WeightKind& kind : kindsByDepth(*openModel(bench.job, bench.path("m.safetensors")))) {
            std::ranges::transform(kind.members, std::back_inserter(depths[kind.label]), &WeightKind::Member::depth);
        }
        QVERIFY((depths == std::map<std::string, Shape>{{"layer conv", {0, 1, 2}}, {"moe experts.*.up", {0, 0, 1}}}));
    }
};

REGISTER_TEST(ScanTest)
#include "test_scan.moc"
