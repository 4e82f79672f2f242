#include "support/fixtures.h"

#include "base/system.h"
#include "edit/pad/padded_tensor.h"
#include "edit/prune/estimate.h"
#include "edit/prune/stack.h"
#include "edit/recipe_file.h"

#include <numeric>

using namespace ws;
using namespace ws::test;

namespace {

TensorPtr prunedTensor(const TensorPtr& tensor, const std::shared_ptr<const PruningPool>& pool, size_t member) {
    return std::make_shared<PrunedTensor>(tensor, magnitudePruner(pool, member));
}

TensorPtr pruned(const TensorPtr& tensor, Amount amount) {
    return prunedTensor(tensor, std::make_shared<PruningPool>(std::vector{tensor}, amount, "'w'"), 0);
}

std::vector<uint8_t> maskOf(Job& job, const Tensor& tensor) {
    std::vector<uint8_t> mask(static_cast<size_t>(tensor.elements()));
    tensor.prepare(job).mask({0, tensor.elements()}, mask.data());
    return mask;
}

Recipe parseSteps(const std::string& steps) {
    return parseRecipe(R"({"format": "weightscope-recipe", "version": 1, "steps": [)" + steps + "]}", "r.json").recipe;
}

} // namespace

class EditTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void aPoolOfMixedTypesLosesItsSmallestWithTiesToTheLowestIndex() {
        Bench bench(3);
        const std::vector<TensorPtr> members{normalTensor({700, 400}, 1, DType::BF16),
                                             normalTensor({333}, 2, DType::F32), normalTensor({50, 9}, 3, DType::F16),
                                             normalTensor({900, 300}, 4, DType::BF16),
                                             normalTensor({77}, 5, DType::F64)};
        std::vector<float> all;
        for (const TensorPtr& member : members) {
            std::ranges::copy(floatsOf(bench.job, *member), std::back_inserter(all));
        }
        std::vector<size_t> order(all.size());
        std::iota(order.begin(), order.end(), 0);
        std::ranges::stable_sort(order, {}, [&](size_t index) { return std::abs(all[index]); });
        const auto firstFloat32 = std::ranges::find(order, size_t{700} * 400) - order.begin();
        for (const int64_t count :
             {int64_t{0}, int64_t{1}, int64_t{123'457}, int64_t{400'001}, firstFloat32 + 1, std::ssize(all)}) {
            std::vector<float> expected = all;
            std::for_each_n(order.begin(), count, [&](size_t index) { expected[index] = 0; });
            const auto pool = std::make_shared<PruningPool>(members, Amount{count}, "all");
            std::vector<float> actual;
            for (size_t member = 0; member < members.size(); ++member) {
                std::ranges::copy(floatsOf(bench.job, *prunedTensor(members[member], pool, member)),
                                  std::back_inserter(actual));
            }
            QVERIFY2(actual == expected, qPrintable(QString::number(count)));
        }
    }

    void anEmptyStackTakesTheNameOfItsFirstMethod() {
        Bench bench;
        const TensorPtr tensor = tensorOf({4}, {4, 1, 3, 2});
        PruningStack stack;
        QCOMPARE(stack.size(), 0U);
        const TensorPtr once = stack.add({"fc.weight", patternPruner(tensor, 0, 3, 4)}, tensor);
        QCOMPARE(stack.tensorName(), "fc.weight");
        const PrunerPtr next = patternPruner(once, 0, 1, 4);
        VERIFY_FAILS(stack.add({"fc.bias", next}, once), "'fc.bias' cannot join those that prune 'fc.weight'");
        QCOMPARE(floatsOf(bench.job, *stack.add({"fc.weight", next}, once)), (std::vector<float>{4, 0, 0, 0}));
        QCOMPARE(stack.size(), 2U);
    }

    void aSeedGivesTheSameMaskInEveryRelease() {
        Bench bench;
        const TensorPtr tensor = normalTensor({12}, 1);
        const auto pool = std::make_shared<PruningPool>(std::vector{tensor}, Amount{0.5}, "'w'");
        QCOMPARE(maskOf(bench.job, PrunedTensor(tensor, randomPruner(pool, 0, saltOf(7, "w")))),
                 (std::vector<uint8_t>{0, 1, 1, 0, 1, 1, 0, 1, 1, 0, 0, 0}));
    }

    void estimatesAreNearWhatEachMethodDoes() {
        Bench bench;
        for (const DType dtype : {DType::BF16, DType::F32}) {
            const TensorPtr tensor = normalTensor({300, 400}, 1, dtype);
            const auto pool = std::make_shared<PruningPool>(std::vector{tensor}, Amount{0.3}, "'w'");
            for (const PrunerPtr& pruner :
                 {magnitudePruner(pool, 0), randomPruner(pool, 0, 1), patternPruner(tensor, 1, 2, 4),
                  channelPruner({tensor, 0, {0.3}, 2, {}, "w"}, false)}) {
                const TensorPtr once = std::make_shared<PrunedTensor>(tensor, pruner);
                for (const TensorPtr& edited : {once, pruned(once, {0.4})}) {
                    const std::string before = readAll(bench.job, *tensor);
                    const std::string after = readAll(bench.job, *edited);
                    const Values old{dtype, reinterpret_cast<const std::byte*>(before.data())};
                    const Change exact = measureChange(&old, {dtype, reinterpret_cast<const std::byte*>(after.data())},
                                                       tensor->elements());
                    const Change estimate = estimateChange(bench.job, *edited, *tensor);
                    QVERIFY(std::abs(estimate.zeros - exact.zeros) < 100);
                    QVERIFY(std::abs(estimate.rmse() / exact.rmse() - 1) < 0.01);
                    QVERIFY(std::abs(estimateSummary(bench.job, *edited, *tensor).statistics.zeros - exact.zeros) <
                            600);
                }
            }
        }
    }

    void aMaskIsNotTheSameAsZeros() {
        Bench bench;
        const TensorPtr once = pruned(tensorOf({6}, {5, 0, 0, 0, -1, 2}), {int64_t{2}});
        QCOMPARE(maskOf(bench.job, *once), (std::vector<uint8_t>{1, 0, 0, 1, 1, 1}));
        // Half of the four that are left, of which one is a zero that was never pruned.
        QCOMPARE(maskOf(bench.job, *pruned(once, {0.5})), (std::vector<uint8_t>{1, 0, 0, 0, 0, 1}));
        const TensorPtr padded = paddedTensor(once, 0, 8, true, constantFiller(DType::F32, 9));
        QCOMPARE(maskOf(bench.job, *padded), (std::vector<uint8_t>{1, 1, 1, 0, 0, 1, 1, 1}));
    }

    void pruningLeavesNanAndRefusesTooMuch() {
        Bench bench;
        const TensorPtr tensor = tensorOf({4}, {NAN, 3, -INFINITY, 1});
        QCOMPARE(maskOf(bench.job, *pruned(tensor, {0.5})), (std::vector<uint8_t>{1, 0, 1, 0}));
        VERIFY_FAILS(pruned(tensor, {0.75})->prepare(bench.job), "would reach NaN or infinity");
        VERIFY_FAILS(pruned(tensor, {int64_t{5}})->prepare(bench.job), "only 4 are left");
    }

    void amountsParseAndRoundAsInPython() {
        QCOMPARE(Amount::parse("0.5").of(5), 2);
        QCOMPARE(Amount::parse("50%").of(7), 4);
        QCOMPARE(Amount::parse("1").of(7), 1);
        QCOMPARE(Amount::parse("1.0").of(7), 7);
        QCOMPARE(Amount::parse("33.3%"), Amount::parse("0.333"));
        VERIFY_FAILS(Amount::parse("0,5"), "not an amount");
        VERIFY_FAILS(Amount::parse("150%").validate(), "out of range");
    }

    void anyRangeOfAPaddedTensorIsRight() {
        Bench bench;
        const Reader reader =
            paddedTensor(tensorOf({2, 1, 2}, {1, 2, 3, 4}), 1, 2, true, constantFiller(DType::F32, -1))
                ->prepare(bench.job);
        const std::vector<float> whole{-1, -1, 1, 2, -1, -1, 3, 4};
        for (int64_t first = 0; first < 8; ++first) {
            for (int64_t end = first + 1; end <= 8; ++end) {
                std::vector<float> read(static_cast<size_t>(end - first));
                reader.values({first, end - first}, reinterpret_cast<std::byte*>(read.data()));
                QCOMPARE(read, std::vector(whole.begin() + first, whole.begin() + end));
            }
        }
    }

    void globsNarrowTheDefaultsOrNameOthers() {
        Bench bench;
        const ModelPtr model = openModel(bench.job, sampleModelFolder());
        const auto countPruned = [&](const Selection& selection) {
            const Model edited =
                applyRecipe(bench.job, *model, {{{PruneStep{.selection = selection}}}}, cpuBackend()).model;
            return std::ranges::count_if(edited.weights,
                                         [](const Weight& weight) { return weight.values != weight.reference; });
        };
        QCOMPARE(countPruned({}), 28);
        QCOMPARE(countPruned({{"model.layers.1"}, {}}), 7);
        QCOMPARE(countPruned({{"*.mlp.*", "*embed_tokens*"}, {"*.0.*"}}), 10);
        VERIFY_FAILS(countPruned({{"mlp"}, {}}), "'mlp' matches no tensor");
        VERIFY_FAILS(countPruned({{}, {"*"}}), "left to prune");
    }

    void aVersion1RecipeOpensAndSavesTheSame() {
        const Recipe recipe = parseSteps(R"(
            {"step": "prune", "method": "l1", "fraction": 1, "global": true, "only": ["a*"], "skip": ["b"]},
            {"step": "prune", "method": "l1", "count": 1, "enabled": false},
            {"step": "pad", "dim": -1, "longest": true, "value": "-inf", "first": true},
            {"step": "pad", "vocab": true, "multiple": 128, "mean": true},
            {"step": "cast", "dtype": "f16"},
            {"step": "quantize", "type": "FP4", "block_size": 128, "double_quant": true, "storage": "bf16"},
            {"step": "quantize", "type": "q4_k_m", "tensor_types": ["a=b=Q8_0"], "enabled": false})");
        const Recipe expected{
            {{PruneStep{{1.0}, true, {{"a*"}, {"b"}}}},
             {PruneStep{{int64_t{1}}}, false},
             {PadStep{.dimension = -1, .goal = PadStep::Goal::Longest, .value = -INFINITY, .first = true}},
             {PadStep{.size = 128}},
             {CastStep{DType::F16}},
             {QuantizeStep{"fp4", {}, 128, true, DType::BF16}},
             {QuantizeStep{.type = "q4_k_m", .tensorTypes = {{"a=b", "q8_0"}}}, false}}};
        QVERIFY(recipe == expected);
        QVERIFY(parseRecipe(recipeText({recipe}), "r.json").recipe == expected);
    }

    void aRecipeThatPadsWithNanEqualsItself() {
        const Recipe recipe = parseSteps(R"({"step": "pad", "dim": 0, "to": 9, "value": "nan"})");
        QVERIFY(parseRecipe(recipeText({recipe}), "r.json").recipe == recipe);
        QVERIFY(parseSteps(R"({"step": "pad", "dim": 0, "to": 9, "value": 1})") != recipe);
    }

    void aBadRecipeNamesItsCause() {
        VERIFY_FAILS(parseSteps(R"({"step": "prune", "fraction": 0.5, "globl": true})"),
                     R"(r.json: in step 1, "globl" is not known)");
        VERIFY_FAILS(parseSteps(R"({"step": "prune", "fraction": "half"})"), "make it a number");
        VERIFY_FAILS(parseSteps(R"({"step": "prune", "fraction": 50})"), "out of range");
        VERIFY_FAILS(parseSteps(R"({"step": "pad", "vocab": true})"), "one goal");
        VERIFY_FAILS(parseSteps(R"({"step": "fold"})"), R"("fold" is not known)");
        VERIFY_FAILS(parseSteps(R"({"step": "quantize", "type": "nf4"}, {"step": "cast", "dtype": "f16"})"),
                     "must be the last step");
        VERIFY_FAILS(parseRecipe(R"({"format": "weightscope-recipe", "version": 2, "steps": []})", "r"), "version 2");
        VERIFY_FAILS(parseRecipe("{}", "r"), "not a Weightscope recipe");
    }
};

REGISTER_TEST(EditTest)
#include "test_edit.moc"
