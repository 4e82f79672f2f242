#pragma once

#include "inference/encoders/encoder_network.h"
#include "inference/runner.h"

namespace ws {

/// Takes examples through an encoder. It refers to the examples.
class ExampleRunner : public Runner {
public:
    /// Texts are tokenized at once, by `reader`'s tokenizer, and cut to `context` tokens or else as the model says.
    ExampleRunner(Session& session, const EncoderNetwork& network, const Model& reader, const Examples& examples,
                  std::optional<int64_t> context);

    /// The examples from `first` on that go through the layers together.
    Range passFrom(int64_t first) const;
    /// What each layer advances the job by.
    int64_t rowsOf(Range examples) const;
    int64_t cutTexts() const { return cutTexts_; }
    /// Equal keys give equal outputs.
    Key keyOf(Range examples) const;

    States embedExamples(Range examples) const;
    /// All the stages, which give a row for each example.
    Array outputsOf(Range examples) const;

private:
    void tokenize(const Tokenizer& tokenizer, const TextPreparation& preparation);

    const Examples& examples_;
    Preprocessor preprocessor_;
    int64_t rowsPerPicture_;
    std::vector<std::vector<TokenId>> texts_;
    int64_t cutTexts_ = 0;
};

} // namespace ws
