#include "formats/side_files.h"
#include "inference/encoders/encoder_source.h"
#include "model/config.h"
#include "tokenizer/encoding/character_steps.h"

namespace ws {
namespace {

/// With a `padding` token, its id is its position, and the other tokens' positions follow that.
std::vector<int64_t> tokenPositions(const States& states, std::optional<int64_t> padding) {
    std::vector<int64_t> positions;
    for (const int64_t length : states.lengths) {
        for (int64_t index = 0, next = padding.value_or(-1) + 1; index < length; ++index) {
            const int64_t token = states.tokens[positions.size()];
            positions.push_back(token == padding ? token : next++);
        }
    }
    return positions;
}

std::function<void(Pass&)> textEmbedding(const LayerSource& outside, const Module& positions,
                                         std::optional<int64_t> padding) {
    return [tokens = outside.take("embedding.tokens"), positions, types = outside.takeIfDescribed("token_types"),
            norm = outside.normIfDescribed("embedding.norm"), padding](Pass& pass) {
        Session& session = pass.session;
        const Range columns{0, tokens.inputs()};
        Array sum = session.lookUp(tokens.weight, pass.states.tokens, columns);
        // A single text is all of the first type.
        sum = types ? sum + pass.vectorOf(types).rows(0, columns.count) : sum;
        sum = sum + session.lookUp(positions.weight, tokenPositions(pass.states, padding), columns);
        pass.states.values = normalized(norm, session, sum);
    };
}

} // namespace

std::string TextPreparation::operator()(std::string_view text) const {
    std::string whole = prompt + std::string(text);
    if (!lowers) {
        return whole;
    }
    std::string lowered;
    size_t done = 0;
    for (size_t at = 0; at < whole.size(); at = std::max(at + 1, done)) {
        const auto token = std::ranges::find_if(specialTokens, [&](const std::string& piece) {
            return std::string_view(whole).substr(at).starts_with(piece);
        });
        if (token != specialTokens.end()) {
            lowered += lowerCharacters(whole.substr(done, at - done)) + *token;
            done = at + token->size();
        }
    }
    return lowered + lowerCharacters(whole.substr(done));
}

void buildTextEncoder(EncoderSource& source) {
    const Architecture& architecture = source.architecture;
    EncoderNetwork& network = source.network;
    const std::optional<int64_t> padding = architecture.keyOf("padding_position").empty()
                                               ? std::nullopt
                                               : std::optional(architecture.size("padding_position"));
    network.hidden = positiveSize(architecture, "hidden");
    network.vocabulary = positiveSize(architecture, "vocabulary");
    const Json tokenizer = readConfig(source.model, "tokenizer_config.json");
    network.text.longest = asSize(member(tokenizer, "model_max_length")).value_or(INT32_MAX);
    network.text.cutsStart = asText(member(tokenizer, "truncation_side")) == "left";
    source.classifies = source.classifies && sideFile(source.model.container, stageListFileName) == nullptr;
    source.finishWith(source.classifies ? Head{{firstRows}, network.hidden} : sentenceHead(source));
    source.composeFromRows([&](const LayerSource& outside) {
        const Module positions = outside.take("embedding.positions");
        network.context = positions.outputs() - (padding.value_or(-1) + 1);
        network.embed = textEmbedding(outside, positions, padding);
    });
    network.text.longest = std::min(network.text.longest, network.context);
}

} // namespace ws
