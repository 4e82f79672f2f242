#include "command.h"
#include "output.h"

#include "tokenizer/vocabulary.h"

namespace ws::cli {
namespace {

/// Written directly, with a line for each token, since there may be a quarter of a million.
std::string tokensJson(const Vocabulary& vocabulary, const std::vector<size_t>& positions) {
    std::string out = fmt::format("{{\n  \"source\": {},\n  \"tokens\": [", compactJson(vocabulary.source));
    for (size_t index = 0; index < positions.size(); ++index) {
        const Token& token = vocabulary.tokens[positions[index]];
        out += index == 0 ? "\n    " : ",\n    ";
        out += fmt::format(R"({{"id": {}, "piece": {}, "text": {}, "kind": "{}"}})", token.id,
                           compactJson(asUtf8(token.piece)), compactJson(asUtf8(token.text)), token.kind);
    }
    return out + "\n  ]\n}\n";
}

std::string tokensText(const Vocabulary& vocabulary, const std::vector<size_t>& positions) {
    Table table("rlll", {"Id", "Kind", "Piece", "Text"});
    for (const size_t position : positions) {
        const Token& token = vocabulary.tokens[position];
        // The quotes show the spaces at either end.
        table.addRow({std::to_string(token.id), std::string(token.kind), token.piece, '"' + token.text + '"'});
    }
    constexpr size_t widestPiece = 24;
    const bool isAll = positions.size() == vocabulary.tokens.size();
    return fmt::format("{}\n{}{} in {}\n", table.text(widestPiece),
                       isAll ? "" : formatCount(std::ssize(positions)) + " of ",
                       countOf(std::ssize(vocabulary.tokens), "token"), vocabulary.source);
}

void listVocabulary(Job& job, const Arguments& arguments) {
    const ModelPtr model = openAndWarn(job, arguments.text("PATH"));
    const Vocabulary vocabulary = readVocabulary(job, model->container);
    const std::vector<size_t> positions = searchVocabulary(vocabulary, arguments.text("--search"));
    print(arguments.has("--json") ? tokensJson(vocabulary, positions) : tokensText(vocabulary, positions));
}

} // namespace

Command vocabularyCommand() {
    return {"vocabulary",
            "List or search the tokens of a model's tokenizer",
            "vocabulary distilbert/distilgpt2 --search hello",
            {pathOption,
             {"--search", "TEXT", "Only the tokens that hold this text, or have this id; exact matches come first"},
             jsonOption},
            listVocabulary};
}

} // namespace ws::cli
