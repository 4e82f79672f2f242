#include "inference/encoders/example_runner.h"

#include "base/text.h"
#include "model/tokenizer_fit.h"

namespace ws {

ExampleRunner::ExampleRunner(Session& session, const EncoderNetwork& network, const Model& reader,
                             const Examples& examples, std::optional<int64_t> context)
    : Runner(session, static_cast<const Network&>(network)), examples_(examples), preprocessor_(network.preprocessor),
      rowsPerPicture_(network.rowsPerPicture) {
    if (network.kind != examples.kind) {
        failAt(network.path, "it takes {}.",
               network.kind == ExampleKind::Texts ? "texts and not pictures; give it a table"
                                                  : "pictures and not texts; give it a folder of them");
    }
    if (!network.assumption.empty()) {
        session.warn(network.assumption);
    }
    if (network.kind == ExampleKind::Texts) {
        TextPreparation preparation = network.text;
        preparation.longest = context ? contextFor(session, network, context) : preparation.longest;
        tokenize(*fittingTokenizer(session.job(), reader), preparation);
    } else {
        session.engine().keepGpuUsable();
    }
}

void ExampleRunner::tokenize(const Tokenizer& tokenizer, const TextPreparation& preparation) {
    Job& job = session().job();
    // The tokens that stand around any text are kept when one is cut.
    const std::vector<TokenId> around = tokenizer.encode(job, "");
    const int64_t opening = std::ranges::mismatch(around, tokenizer.encode(job, "a")).in1 - around.begin();
    if (preparation.longest <= std::ssize(around)) {
        failAt(network().path, "a context of {} leaves no room for a text; use a longer one.", preparation.longest);
    }
    job.beginStage("Tokenizing", examples_.size());
    texts_.resize(examples_.items.size());
    std::atomic<int64_t> cut = 0;
    job.forEach(examples_.size(), [&](int64_t index) {
        const Example& example = examples_.items[static_cast<size_t>(index)];
        std::vector<TokenId>& ids = texts_[static_cast<size_t>(index)] =
            tokenizer.encode(job, preparation(example.input));
        if (ids.empty()) {
            failAt(examples_.source, "the text in line {} gives no tokens; delete the row.", example.line);
        }
        if (const int64_t excess = std::ssize(ids) - preparation.longest; excess > 0) {
            const auto first =
                preparation.cutsStart ? ids.begin() + opening : ids.end() - (std::ssize(around) - opening) - excess;
            ids.erase(first, first + excess);
            ++cut;
        }
        job.advance(1);
    });
    cutTexts_ = cut;
}

Range ExampleRunner::passFrom(int64_t first) const {
    if (texts_.empty()) {
        return {first, std::min<int64_t>(session().takesLargeBatches() ? 128 : 16, examples_.size() - first)};
    }
    Range pass{first, 0};
    for (int64_t room = tokensPerPass(session(), network(), 1); room > 0 && pass.end() < examples_.size();
         ++pass.count) {
        room -= rowsOf({pass.end(), 1});
    }
    return pass;
}

int64_t ExampleRunner::rowsOf(Range examples) const {
    int64_t rows = 0;
    for (int64_t index = examples.first; index < examples.end(); ++index) {
        rows += texts_.empty() ? rowsPerPicture_ : std::ssize(texts_[static_cast<size_t>(index)]);
    }
    return rows;
}

Key ExampleRunner::keyOf(Range examples) const {
    Key key = makeKey("outputs", network().key, session().key(), examples_.key, examples.first, examples.count);
    for (int64_t index = examples.first; !texts_.empty() && index < examples.end(); ++index) {
        key = makeKey("text", key, texts_[static_cast<size_t>(index)]);
    }
    return key;
}

States ExampleRunner::embedExamples(Range examples) const {
    if (!texts_.empty()) {
        std::vector<TokenId> tokens;
        std::vector<int64_t> lengths;
        for (const std::vector<TokenId>& text :
             std::span(texts_).subspan(static_cast<size_t>(examples.first), static_cast<size_t>(examples.count))) {
            tokens.insert(tokens.end(), text.begin(), text.end());
            lengths.push_back(std::ssize(text));
        }
        return embed(tokens, std::move(lengths));
    }
    std::vector<fs::path> paths;
    for (int64_t index = examples.first; index < examples.end(); ++index) {
        paths.push_back(examples_.pathOf(index));
    }
    std::vector<Array> pictures;
    forEachPicture(session().job(), paths, [&](size_t index, const Array& picture) {
        pictures.push_back(preprocessor_(picture, paths[index]));
    });
    // Convolutions are fastest with each pixel's channels together.
    constexpr int channelsLast = 2;
    States states{session().place(concatenate(pictures)).call("contiguous", {channelsLast}),
                  std::vector<int64_t>(paths.size(), 1)};
    Pass pass{session(), states};
    network().embed(pass);
    return states;
}

Array ExampleRunner::outputsOf(Range examples) const {
    States states = embedExamples(examples);
    runFrom(0, states);
    finish(states);
    return states.values;
}

} // namespace ws
