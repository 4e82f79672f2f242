#include "inference/evaluation/scoring.h"

#include "inference/evaluation/logit_sums.h"

#include <cmath>

namespace ws {
namespace {

using Sides = std::array<std::optional<Output>, 2>;

/// Adds the logits of `ids` for every token, and advances the job by `units`.
void addLogits(const Runner& runner, const Sides& sides, Range ids, std::span<TokenSums> sums, int64_t units = 0) {
    Session& session = runner.session();
    const int64_t tokensAtOnce = std::min<int64_t>(rowsInPart(session, std::ssize(sums)), 4096);
    for (int64_t firstId = ids.first; firstId < ids.end(); firstId += runner.idsAtOnce()) {
        const Range rows{firstId, std::min(runner.idsAtOnce(), ids.end() - firstId)};
        const auto headOf = [&](const std::optional<Output>& side) {
            return side ? side->runner->headFor(rows) : nullptr;
        };
        const std::array heads{headOf(sides[0]), headOf(sides[1])};
        session.forEach(ceilDiv(std::ssize(sums), tokensAtOnce), [&](int64_t part) {
            const int64_t first = part * tokensAtOnce;
            const int64_t count = std::min(tokensAtOnce, std::ssize(sums) - first);
            std::array<Array, 2> logits;
            std::ranges::transform(sides, heads, logits.begin(),
                                   [&](const std::optional<Output>& side, const auto& head) {
                                       return side ? head(side->finished.rows(first, count)) : Array();
                                   });
            foldLogits(logits, firstId, sums.subspan(static_cast<size_t>(first), static_cast<size_t>(count)));
        });
        session.releaseWeights();
        session.job().advance(units * rows.end() / ids.end() - units * firstId / ids.end());
    }
}

} // namespace

void requireFiniteOutput(const Network& network, double value, bool isEdited) {
    if (!std::isfinite(value)) {
        failAt(network.path, "{} output holds NaN or infinity; look for the cause with `check`, or on the Health page.",
               isEdited ? "the other side's" : "the model's");
    }
}

int64_t headUnits(const Network& network) {
    return ceilDiv(network.head.weight->elements(), network.layers.back().weightsPerToken());
}

std::vector<TokenScore> scoreTokens(std::span<const TokenId> tokens, int64_t context, const Output& original,
                                    const std::optional<Output>& edited) {
    std::vector<TokenSums> sums(tokens.size());
    for (size_t token = 1; token < tokens.size(); ++token) {
        sums[token - 1].target = tokens[token];
    }
    const Runner& runner = *original.runner;
    const int64_t ids = runner.network().vocabulary;
    const int64_t editedIds = edited ? edited->runner->network().vocabulary : ids;
    const int64_t shared = std::min(ids, editedIds);
    const int64_t units =
        std::ssize(tokens) * (headUnits(runner.network()) + (edited ? headUnits(edited->runner->network()) : 0));
    addLogits(runner, {original, edited}, {0, shared}, sums, units);
    // Rows that only the original has are padding, and would make the divergence infinite, so it leaves them out.
    const std::vector<TokenSums> ofShared = sums;
    addLogits(runner, {original, std::nullopt}, {shared, ids - shared}, sums);
    addLogits(runner, {std::nullopt, edited}, {shared, editedIds - shared}, sums);

    std::vector<TokenScore> scores(tokens.size());
    for (size_t token = 0; token < tokens.size(); ++token) {
        TokenScore& score = scores[token];
        score.id = tokens[token];
        score.isScored = static_cast<int64_t>(token) % context != 0;
        if (!score.isScored) {
            continue;
        }
        const auto& [before, after] = sums[token - 1].sides;
        requireFiniteOutput(runner.network(), before.logTotal(), false);
        score.loss = static_cast<float>(before.logTotal() - before.target);
        score.best = static_cast<TokenId>(before.best);
        if (edited) {
            requireFiniteOutput(edited->runner->network(), after.logTotal(), true);
            const TokenSums& common = ofShared[token - 1];
            score.editedLoss = static_cast<float>(after.logTotal() - after.target);
            score.editedBest = static_cast<TokenId>(after.best);
            const double divergence =
                common.cross / common.sides[0].total - common.sides[0].logTotal() + after.logTotal();
            score.divergence = static_cast<float>(std::max(divergence, 0.0));
        }
    }
    return scores;
}

Array nextLogits(const Runner& runner, const Array& finished, int64_t ids) {
    constexpr int64_t idsAtOnce = 16'384;
    std::vector<Array> blocks;
    for (int64_t first = 0, end = std::min(ids, runner.network().vocabulary); first < end; first += idsAtOnce) {
        blocks.push_back(runner.headFor({first, std::min(idsAtOnce, end - first)})(finished));
        runner.session().releaseWeights();
    }
    Array logits = concatenate(blocks, 1);
    requireFiniteOutput(runner.network(), logits.call("max").doubles().front());
    return logits;
}

Perplexity perplexityOf(std::span<const TokenScore> scores, float TokenScore::* loss) {
    double count = 0;
    double mean = 0;
    double squares = 0;
    for (const TokenScore& score : scores) {
        if (score.isScored) {
            const double gap = score.*loss - mean;
            mean += gap / ++count;
            squares += gap * (score.*loss - mean);
        }
    }
    return {std::exp(mean), count > 1 ? std::exp(mean) * std::sqrt(squares / (count - 1) / count) : 0};
}

Damage damageOf(std::span<const TokenScore> scores) {
    Damage damage{perplexityOf(scores, &TokenScore::editedLoss)};
    double count = 0;
    for (const TokenScore& score : scores) {
        if (score.isScored) {
            ++count;
            damage.meanDivergence += score.divergence;
            damage.topAgreement += score.best == score.editedBest ? 1 : 0;
        }
    }
    damage.meanDivergence /= count;
    damage.topAgreement /= count;
    return damage;
}

std::vector<TokenId> tokensToScore(const Job& job, const Tokenizer& tokenizer, std::string_view text) {
    std::vector<TokenId> tokens = tokenizer.encode(job, text);
    if (tokens.size() < 2) {
        fail("The text has {}, which leaves nothing to predict; give a longer one.",
             countOf(std::ssize(tokens), "token"));
    }
    return tokens;
}

} // namespace ws
