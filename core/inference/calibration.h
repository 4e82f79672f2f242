#pragma once

// The inputs of a model's linear layers on a sample text, for the edits that rank by them.

#include "inference/network.h"

#include <set>

namespace ws {

/// The text of the file at `path`, or the built-in text if that is empty.
std::string readCalibrationText(const std::string& path);

/// Fails for a window length that no model can be calibrated with.
void validateCalibrationContext(std::optional<int64_t> context);

/// The model's own tokenizer, also where translating a GGUF has left it behind in the file.
TokenizerPtr calibrationTokenizer(Job& job, const Model& model);

/// Runs a model on a text when its result is first needed, one layer at a time and on the CPU, so that the preview,
/// the evaluation and the export make the same choices.
class Calibration {
public:
    /// For each input feature of a matrix, or of each expert of a stack in turn, its Euclidean norm over the tokens.
    using Norms = std::shared_ptr<const std::vector<float>>;

    /// Makes each layer see those before it as they will be once edited.
    struct Edit {
        Key key{};
        std::function<TensorPtr(size_t position, const TensorPtr& matrix, const Norms& norms)> apply{};
    };

    /// `matrices` are positions in the model, of linear weights within its layers. `context` is the length of the
    /// windows that the text is cut into.
    Calibration(Network network, Model model, std::string text, std::optional<int64_t> context,
                std::set<size_t> matrices, Edit edit);

    /// Equal keys give equal norms.
    const Key& key() const { return key_; }
    Norms inputNorms(Job& job, size_t position) const;

private:
    struct Result {
        std::map<size_t, Norms> norms;
        size_t bytes = 0;

        size_t heapBytes() const { return bytes; }
    };

    Result run(Job& job) const;
    Norms normsFrom(const std::vector<double>& squares, size_t position) const;

    Network network_;
    Model model_;
    std::string text_;
    std::optional<int64_t> context_;
    std::set<size_t> matrices_;
    Edit edit_;
    Key key_;
    mutable std::atomic<std::shared_ptr<const Result>> result_;
};

} // namespace ws
