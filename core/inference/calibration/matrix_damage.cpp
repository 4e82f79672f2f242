#include "inference/calibration/matrix_damage.h"

#include "inference/calibration/disk_cache.h"
#include "inference/calibration/refit.h"
#include "inference/evaluation/scoring.h"

namespace ws {
namespace {

/// Many short sequences say more than a few long ones.
constexpr int64_t probeLength = 96;

using Replacements = std::map<size_t, TensorPtr>;
using Damages = std::map<size_t, double>;

struct PositionDamage {
    size_t position;
    double divergence;
};

class DamageWalk {
public:
    DamageWalk(CalibrationPtr calibration, Replacements replacements)
        : calibration_(std::move(calibration)), replacements_(std::move(replacements)),
          key_(makeKey("matrix damage", calibration_->key())) {
        for (const auto& [position, values] : replacements_) {
            key_ = makeKey("with", key_, position, values->key());
        }
    }

    Damages measure(Job& job) {
        calibration_->walk(job, [&] { return plan(job); });
        Damages damages;
        for (const auto& [stage, stored] : stages_) {
            const std::vector<PositionDamage> found = valuesIn<PositionDamage>(readAll(job, *stored));
            for (const auto& [position, divergence] : found) {
                damages[position] += divergence;
            }
        }
        return damages;
    }

private:
    const Network& network() const { return calibration_->network(); }
    Key keyOf(int64_t stage) const { return makeKey("stage", key_, stage); }

    /// The stage after the last layer is that of the embedding and the head.
    std::vector<Module> replacedIn(int64_t stage) const {
        std::vector<Module> modules =
            stage < network().depth() ? network().layers[static_cast<size_t>(stage)].modules : network().inputModules;
        if (stage == network().depth() && modules.back().position != network().head.position) {
            modules.push_back(network().head);
        }
        std::erase_if(modules, [&](const Module& module) { return !replacements_.contains(module.position); });
        return modules;
    }

    std::optional<Calibration::Walk> plan(Job& job) {
        bool isComplete = true;
        for (int64_t stage = 0; stage <= network().depth(); ++stage) {
            if (!replacedIn(stage).empty()) {
                isComplete = (stages_[stage] = findOnDisk(job, keyOf(stage))) && isComplete;
            }
        }
        if (isComplete) {
            return std::nullopt;
        }
        // They may need a walk of their own, which must be over before this one reports progress.
        for (const auto& [position, values] : replacements_) {
            values->prepare(job);
        }
        // The original's output is needed first, so the walk itself does not go through the layers.
        Calibration::Walk walk{
            .key = key_, .mostTokens = roughRefitTokens, .isOnePass = true, .heldOutLength = probeLength};
        walk.finish = [this](const Runner& runner, std::vector<States>& passes) {
            measureStages(runner, passes.front());
        };
        return walk;
    }

    void measureStages(const Runner& runner, const States& embedded) {
        runner.session().keepWeightsOnGpu();
        const int64_t depth = network().depth();
        const int64_t head = 2 * headUnits(network());
        int64_t units = 3 * depth + head;
        for (int64_t layer = 0; layer < depth; ++layer) {
            units += 2 * (depth - layer + head) + 7;
        }
        runner.session().job().beginStage("Measuring each tensor's effect", units * embedded.rows());
        tokens_.assign(embedded.tokens.begin(), embedded.tokens.end());
        length_ = embedded.lengths.front();
        expected_ = outputFrom(runner, embedded, 0);
        States trunk = embedded;
        for (int64_t layer = 0; layer < depth; ++layer) {
            const States input = trunk;
            runner.run(layer, trunk);
            complete(layer, [&] { return measureLayer(runner, layer, input, trunk.values); });
        }
        complete(depth, [&] { return measureEnds(runner, embedded); });
    }

    void complete(int64_t stage, const std::function<std::vector<PositionDamage>()>& compute) {
        if (const auto found = stages_.find(stage); found != stages_.end() && !found->second) {
            found->second = storeOnDisk(keyOf(stage), bytesOfAll(compute()));
        }
    }

    static Array outputFrom(const Runner& runner, States states, int64_t layer) {
        runner.runFrom(layer, states);
        runner.finish(states);
        return states.values;
    }

    double divergenceOf(const Runner& runner, const Output& edited) const {
        return damageOf(scoreTokens(tokens_, length_, {&runner, expected_}, edited)).meanDivergence;
    }

    /// Calls `compute` while these weights are replaced, wherever they are read.
    template <typename Compute>
    auto with(const Runner& runner, const std::vector<size_t>& positions, const Compute& compute) const {
        std::map<Key, TensorPtr> substitutes;
        for (const size_t position : positions) {
            substitutes[calibration_->model().weights[position].values->key()] = replacements_.at(position);
        }
        runner.session().substitute(std::move(substitutes));
        auto result = compute();
        runner.session().substitute({});
        return result;
    }

    std::vector<PositionDamage> measureLayer(const Runner& runner, int64_t layer, const States& input,
                                             const Array& output) const {
        // Separate experts are one unit for each projection, as a stack is.
        std::map<bool, std::map<std::tuple<Block, Slot, size_t>, std::vector<size_t>>> sublayers;
        for (const Module& module : replacedIn(layer)) {
            const Part& part = module.part;
            const bool mixesTokens = part.block == Block::Attention || part.block == Block::Recurrent;
            sublayers[mixesTokens][{part.block, part.slot, part.block == Block::Experts ? 0 : module.position}]
                .push_back(module.position);
        }
        const auto outputWith = [&](const std::vector<size_t>& positions) {
            return with(runner, positions, [&] {
                States states = input;
                runner.run(layer, states);
                return states;
            });
        };
        const Array energies = (output * output).sum(1) + 1e-30;
        std::vector<PositionDamage> damages;
        for (const auto& [mixesTokens, units] : sublayers) {
            const size_t first = damages.size();
            std::vector<size_t> all;
            double sum = 0;
            for (const auto& [name, positions] : units) {
                const double change = ((outputWith(positions).values - output).call("square_").sum(1) / energies)
                                          .sum(0)
                                          .doubles()
                                          .front();
                sum += change;
                for (const size_t position : positions) {
                    damages.push_back({position, change / static_cast<double>(positions.size())});
                    all.push_back(position);
                }
            }
            const double divergence = divergenceOf(runner, {&runner, outputFrom(runner, outputWith(all), layer + 1)});
            for (PositionDamage& damage : std::span(damages).subspan(first)) {
                damage.divergence *= sum > 0 ? divergence / sum : 0;
            }
        }
        return damages;
    }

    std::vector<PositionDamage> measureEnds(const Runner& runner, const States& embedded) const {
        std::vector<PositionDamage> damages;
        for (const Module& module : replacedIn(network().depth())) {
            Network edited = network();
            edited.head.weight =
                module.position == edited.head.position ? replacements_.at(module.position) : edited.head.weight;
            const Runner other(runner.session(), edited);
            const Array output = with(runner, {module.position},
                                      [&] { return outputFrom(runner, runner.embed(tokens_, embedded.lengths), 0); });
            damages.push_back({module.position, divergenceOf(runner, {&other, output})});
        }
        return damages;
    }

    CalibrationPtr calibration_;
    Replacements replacements_;
    Key key_;
    std::map<int64_t, TensorPtr> stages_;
    std::vector<TokenId> tokens_;
    int64_t length_ = 0;
    Array expected_;
};

} // namespace

std::map<size_t, double> measureMatrixDamage(Job& job, const CalibrationPtr& calibration,
                                             const Replacements& replacements) {
    return DamageWalk(calibration, replacements).measure(job);
}

} // namespace ws
