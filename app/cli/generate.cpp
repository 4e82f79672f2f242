#include "output.h"
#include "running.h"

#include "edit/recipe_file.h"
#include "inference/evaluation/evaluate.h"
#include "inference/evaluation/generate.h"
#include "inference/network.h"
#include "model/tokenizer_fit.h"

#include <spdlog/spdlog.h>

namespace ws::cli {
namespace {

constexpr int64_t usualLength = 64;

Json continuationJson(const Continuation& continuation) {
    constexpr std::array endings{"", "end_token", "length", "context"};
    Json result{{"text", continuation.text},
                {"ids", continuation.tokens},
                {"ending", endings.at(static_cast<size_t>(continuation.ending))}};
    addRunJson(continuation.run, result);
    return result;
}

/// A model's words are text from a file too, though its lines and tabs may stay.
std::string printableProse(const std::string& text) {
    std::vector<std::string> lines = split(text, '\n');
    for (std::string& line : lines) {
        std::vector<std::string> cells = split(line, '\t');
        std::ranges::transform(cells, cells.begin(), printable);
        line = join(cells, "\t");
    }
    return join(lines, "\n") + "\n";
}

void generateText(Job& job, const Arguments& arguments) {
    const RunSettings settings = runSettingsFrom(arguments);
    const int64_t length = arguments.integer("--max-tokens").value_or(usualLength);
    const std::string prompt = arguments.text("--prompt");
    if (!isValidUtf8(prompt)) {
        fail<UsageError>("The prompt is not UTF-8; check the terminal's encoding.");
    }
    const ModelPtr source = openAndWarn(job, arguments.text("PATH"));
    networkOf(job, *source); // Fails before the recipe is applied.
    std::optional<Model> edited;
    if (arguments.has("--recipe")) {
        edited = editedBy(job, *source, recipeFor(*source, loadRecipe(arguments.text("--recipe"))), arguments);
    }
    const TokenizerPtr tokenizer = fittingTokenizer(job, *source);
    const Continuation before = generate(job, *source, *tokenizer, prompt, length, settings);
    warnOfAll(before.run.warnings);
    Json result{{"prompt", prompt}};
    result.update(continuationJson(before));
    std::string text = printableProse(prompt + before.text);
    if (edited) {
        const Continuation after = generate(job, *edited, *tokenizer, prompt, length, settings);
        result["edited"] = continuationJson(after);
        text = "Original\n" + text + "\nEdited\n" + printableProse(prompt + after.text);
    }
    if (arguments.has("--json")) {
        printJson(result);
    } else {
        print(text);
        spdlog::info("{}", split(runText(before.run), '\n').front());
    }
}

} // namespace

Command generateCommand() {
    return {"generate", "Continue a prompt with the likeliest tokens, before and after a recipe",
            "generate distilbert/distilgpt2 --prompt \"The night sky\" --max-tokens 20",
            runningOptions({{"--prompt", "TEXT", "What to go on from", Option::Count::Required},
                            {"--max-tokens", "N", "How many tokens to add at most (default: 64)"},
                            {"--recipe", "FILE", "Also continue with the model after this recipe"}}),
            generateText};
}

} // namespace ws::cli
