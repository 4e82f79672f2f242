#include "command.h"
#include "output.h"

#include "model/tokenizer_fit.h"
#include "tokenizer/texts.h"

#include <unordered_map>

namespace ws::cli {
namespace {

/// There may be millions of tokens, so each distinct one is formatted once, and the output is printed in parts.
void printEach(const Job& job, const std::vector<TokenId>& ids, std::string_view separator,
               const std::function<std::string(TokenId)>& format) {
    constexpr size_t partBytes = 1 << 16;
    std::unordered_map<TokenId, std::string> formatted;
    std::string part;
    for (size_t index = 0; index < ids.size(); ++index) {
        const auto [entry, isNew] = formatted.try_emplace(ids[index]);
        if (isNew) {
            entry->second = format(ids[index]);
        }
        part.append(index == 0 ? "" : separator).append(entry->second);
        if (part.size() >= partBytes) {
            job.throwIfCancelled();
            print(part);
            part.clear();
        }
    }
    print(part);
}

void printTokensAsJson(const Job& job, const Tokenizer& tokenizer, const std::vector<TokenId>& ids) {
    print(fmt::format("{{\n  \"tokenizer\": {},\n  \"end_ids\": [{}],\n  \"ids\": [",
                      compactJson(asUtf8(tokenizer.description())), fmt::join(tokenizer.endTokens(), ", ")));
    printEach(job, ids, ", ", [](TokenId id) { return std::to_string(id); });
    print("],\n  \"texts\": [");
    printEach(job, ids, ", ", [&](TokenId id) { return compactJson(asUtf8(tokenizer.textOf(id))); });
    print("]\n}\n");
}

void printTokensAsTable(const Job& job, const Tokenizer& tokenizer, const std::vector<TokenId>& ids) {
    const size_t width = std::max<size_t>(2, ids.empty() ? 0 : std::to_string(std::ranges::max(ids)).size());
    print(fmt::format("{:>{}}  Text\n", "Id", width));
    // The quotes show the spaces at either end.
    printEach(job, ids, "",
              [&](TokenId id) { return fmt::format("{:>{}}  \"{}\"\n", id, width, printable(tokenizer.textOf(id))); });
    print(fmt::format("\n{} by {}\n", countOf(std::ssize(ids), "token"), printable(tokenizer.description())));
}

void tokenize(Job& job, const Arguments& arguments) {
    if (arguments.has("--text") == arguments.has("--prompt")) {
        fail<UsageError>("Give either --text with a file, or --prompt with the text itself.");
    }
    const std::string text = arguments.has("--text") ? readProse(arguments.text("--text")) : arguments.text("--prompt");
    const TokenizerPtr tokenizer = fittingTokenizer(job, *openAndWarn(job, arguments.text("PATH")));
    const std::vector<TokenId> ids = tokenizer->encode(job, text);
    (arguments.has("--json") ? printTokensAsJson : printTokensAsTable)(job, *tokenizer, ids);
}

} // namespace

Command tokenizeCommand() {
    return {"tokenize",
            "Show the tokens that a model's tokenizer makes of a text",
            "tokenize distilbert/distilgpt2 --prompt \"Hello, world\"",
            {pathOption,
             {"--text", "FILE", "A text file in UTF-8, or with a byte-order mark"},
             {"--prompt", "TEXT", "The text itself"},
             jsonOption},
            tokenize};
}

} // namespace ws::cli
