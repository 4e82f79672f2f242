#include "command.h"
#include "output.h"

#include "model/tokenizer_fit.h"
#include "tokenizer/texts.h"

namespace ws::cli {
namespace {

/// Written directly, since there may be millions.
std::string tokensJson(const Tokenizer& tokenizer, const std::vector<TokenId>& ids) {
    std::vector<std::string> quoted(static_cast<size_t>(tokenizer.size()));
    std::string texts;
    for (const TokenId id : ids) {
        std::string& text = quoted.at(static_cast<size_t>(id));
        if (text.empty()) {
            text = compactJson(asUtf8(tokenizer.textOf(id)));
        }
        texts.append(texts.empty() ? "" : ", ").append(text);
    }
    return fmt::format("{{\n  \"tokenizer\": {},\n  \"end_ids\": [{}],\n  \"ids\": [{}],\n  \"texts\": [{}]\n}}\n",
                       compactJson(asUtf8(tokenizer.description())), fmt::join(tokenizer.endTokens(), ", "),
                       fmt::join(ids, ", "), texts);
}

std::string tokensText(const Tokenizer& tokenizer, const std::vector<TokenId>& ids) {
    Table table("rl", {"Id", "Text"});
    for (const TokenId id : ids) {
        // The quotes show the spaces at either end.
        table.addRow({std::to_string(id), '"' + tokenizer.textOf(id) + '"'});
    }
    return fmt::format("{}\n{} by {}\n", table.text(), countOf(std::ssize(ids), "token"),
                       printable(tokenizer.description()));
}

void tokenize(Job& job, const Arguments& arguments) {
    if (arguments.has("--text") == arguments.has("--prompt")) {
        fail<UsageError>("Give either --text with a file, or --prompt with the text itself.");
    }
    const std::string text = arguments.has("--text") ? readProse(arguments.text("--text")) : arguments.text("--prompt");
    const TokenizerPtr tokenizer = fittingTokenizer(job, *openAndWarn(job, arguments.text("PATH")));
    const std::vector<TokenId> ids = tokenizer->encode(job, text);
    print(arguments.has("--json") ? tokensJson(*tokenizer, ids) : tokensText(*tokenizer, ids));
}

} // namespace

Command tokenizeCommand() {
    return {"tokenize",
            "Show the tokens that a model's tokenizer makes of a text",
            "tokenize distilbert/distilgpt2 --prompt \"Hello, world\"",
            {pathOption,
             {"--text", "FILE", "A text file in UTF-8 or UTF-16"},
             {"--prompt", "TEXT", "The text itself"},
             jsonOption},
            tokenize};
}

} // namespace ws::cli
