#include "base/error.h"
#include "tokenizer/sources.h"

namespace ws {

std::vector<Token> readGgufTokens(const Container& container) {
    const Json pieces = wholeGgufValue(container, ggufTokensKey);
    const Json types = wholeGgufValue(container, "tokenizer.ggml.token_type");
    const Json model = wholeGgufValue(container, "tokenizer.ggml.model");
    if (!pieces.is_array() || !std::ranges::all_of(pieces, [](const Json& piece) { return piece.is_string(); })) {
        failDamaged(container.path, "{} is not a list of strings", ggufTokensKey);
    }
    const bool isByteLevel = asText(&model) == "gpt2";
    const Spelling spelling{isByteLevel, !isByteLevel};
    std::vector<Token> tokens;
    for (size_t index = 0; index < pieces.size(); ++index) {
        const auto& piece = pieces[index].get_ref<const std::string&>();
        const std::optional<int64_t> type = asSize(types.is_array() && index < types.size() ? &types[index] : nullptr);
        const int64_t id = std::ssize(tokens);
        appendToken(tokens, type ? typedToken(id, piece, *type, spelling) : spelledToken(id, piece, spelling),
                    container.path);
    }
    return tokens;
}

} // namespace ws
