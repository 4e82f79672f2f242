#pragma once

// Replaces a model's matrices one after another. The original and the edited model run side by side, so that each
// matrix can make up for the errors of those before it.

#include "inference/calibration/calibration.h"
#include "inference/calibration/input_products.h"

#include <set>

namespace ws {

constexpr int64_t roughRefitTokens = 4096;
constexpr int64_t leastRefitExpertTokens = 512;

/// What an edit makes of matrices. One expert of a stack counts as a matrix of its own.
struct Refitting {
    struct Fitted {
        std::string bytes; ///< What is stored
        Array values;      ///< What they stand for
    };

    /// Finds a matrix Q of the edit's kind with a small tr((T - Q) H (T - Q)ᵀ), for the target T.
    using Solver = std::function<Fitted(Job&, const Module&, const Array& target)>;

    Key key{};
    std::set<size_t> positions{}; ///< Of the weights that it may replace
    /// For the matrices that share an input, whose products are H. They outlive the solver's use.
    std::function<Solver(const InputProducts&)> solverFor{};
    /// The values of what was stored.
    std::function<Array(Job&, const Module&, const std::string& bytes)> decode{};
    /// The edited model's embedding, where it differs and is not also the head. Empty otherwise.
    std::function<void(Pass&)> embed{};
    /// For a quick estimate: few tokens, and each matrix is fitted alone.
    bool isRough = false;
    /// Those that the edited model lacks. The last linear layer before them makes up for them.
    std::set<int64_t> droppedLayers{};
};

/// The model is run when a result is first needed. The results are kept on disk, so a stopped job resumes.
class Refit {
public:
    Refit(const CalibrationPtr& calibration, const Refitting& refitting);

    /// Those of the refitting's weights whose inputs the engine forms, and which it therefore replaces.
    const std::set<size_t>& positions() const { return positions_; }
    const Key& key() const { return result_.key(); }
    /// What was stored, for each expert of a stack or for the one matrix.
    std::vector<TensorPtr> storedFor(Job& job, size_t position) const { return result_.get(job)->at(position); }

private:
    std::set<size_t> positions_;
    OnDemand<std::map<size_t, std::vector<TensorPtr>>> result_;
};

} // namespace ws
