#include "inference/evaluation/scoring.h"

#include <cmath>

namespace ws {
namespace {

using Sides = std::array<std::optional<Output>, 2>;

constexpr WsTokenSums emptySums{-1, {{-HUGE_VAL, 0, 0, 0}, {-HUGE_VAL, 0, 0, 0}}, 0};

double logTotal(const WsLogitSums& sums) {
    return sums.peak + std::log(sums.total);
}

void requireFinite(const Network& network, const WsLogitSums& sums, bool isEdited) {
    if (!std::isfinite(logTotal(sums))) {
        failAt(network.path, "{} output holds NaN or infinity; look for the cause with `check`, or on the Health page.",
               isEdited ? "the other side's" : "the model's");
    }
}

/// Adds the logits of `ids` for the last tokens of the states, as many as there are sums, and advances the job by
/// `units`.
void addLogits(Session& session, const Sides& sides, Range ids, std::span<WsTokenSums> sums, int64_t units = 0) {
    // On the CPU a block of logits stays in the cache.
    const int64_t idsAtOnce = session.isOnGpu() ? 16'384 : 1024;
    const int64_t tokensAtOnce = session.isOnGpu() ? 4096 : 1024;
    for (int64_t firstId = ids.first; firstId < ids.end(); firstId += idsAtOnce) {
        const Range rows{firstId, std::min(idsAtOnce, ids.end() - firstId)};
        std::array<ArrayPtr, 2> heads;
        for (size_t side = 0; side < sides.size(); ++side) {
            if (const std::optional<Output>& output = sides[side]) {
                heads[side] = session.load(output->network->head.weight, side, rows);
            }
        }
        for (int64_t first = 0; first < std::ssize(sums); first += tokensAtOnce) {
            WsLogitBlock block{{},
                               {heads[0].get(), heads[1].get()},
                               std::min(tokensAtOnce, std::ssize(sums) - first),
                               firstId,
                               sums.data() + first};
            for (size_t side = 0; side < sides.size(); ++side) {
                if (const std::optional<Output>& output = sides[side]) {
                    const int64_t token = output->states->tokens - std::ssize(sums) + first;
                    block.states[side] = output->states->values.data() + token * output->network->sizes.hidden;
                }
            }
            session.addLogits(block);
        }
        session.job().advance(units * rows.end() / ids.end() - units * firstId / ids.end());
    }
}

} // namespace

int64_t headUnits(const Network& network) {
    const Decoder& sizes = network.sizes;
    return ceilDiv(sizes.vocabulary, 3 * sizes.hidden + 3 * sizes.mlp);
}

std::vector<TokenScore> scoreTokens(Session& session, std::span<const TokenId> tokens, Output original,
                                    std::optional<Output> edited) {
    std::vector<WsTokenSums> sums(tokens.size(), emptySums);
    for (size_t token = 1; token < tokens.size(); ++token) {
        sums[token - 1].target = tokens[token];
    }
    const int64_t ids = original.network->sizes.vocabulary;
    const int64_t editedIds = edited ? edited->network->sizes.vocabulary : ids;
    const int64_t shared = std::min(ids, editedIds);
    const int64_t units =
        std::ssize(tokens) * (headUnits(*original.network) + (edited ? headUnits(*edited->network) : 0));
    addLogits(session, {original, edited}, {0, shared}, sums, units);
    // Rows that only the original has are padding, and would make the divergence infinite, so it leaves them out.
    const std::vector<WsTokenSums> ofShared = sums;
    addLogits(session, {original, std::nullopt}, {shared, ids - shared}, sums);
    addLogits(session, {std::nullopt, edited}, {shared, editedIds - shared}, sums);

    std::vector<TokenScore> scores(tokens.size());
    for (size_t token = 0; token < tokens.size(); ++token) {
        TokenScore& score = scores[token];
        score.id = tokens[token];
        score.isScored = static_cast<int64_t>(token) % original.states->context != 0;
        if (!score.isScored) {
            continue;
        }
        const auto& [before, after] = sums[token - 1].sides;
        requireFinite(*original.network, before, false);
        score.loss = static_cast<float>(logTotal(before) - before.target);
        score.best = static_cast<TokenId>(before.best);
        if (edited) {
            requireFinite(*edited->network, after, true);
            const WsTokenSums& common = ofShared[token - 1];
            score.editedLoss = static_cast<float>(logTotal(after) - after.target);
            score.editedBest = static_cast<TokenId>(after.best);
            const double divergence =
                common.cross / common.sides[0].total - logTotal(common.sides[0]) + logTotal(after);
            score.divergence = static_cast<float>(std::max(divergence, 0.0));
        }
    }
    return scores;
}

TokenId likeliestNext(Session& session, Output output, int64_t ids) {
    WsTokenSums sums = emptySums;
    addLogits(session, {output, std::nullopt}, {0, std::min(ids, output.network->sizes.vocabulary)}, {&sums, 1});
    requireFinite(*output.network, sums.sides[0], false);
    return static_cast<TokenId>(sums.sides[0].best);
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
