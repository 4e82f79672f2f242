#include "inference/calibration/own_text.h"

#include "formats/gguf/reader.h"
#include "formats/side_files.h"
#include "inference/calibration/disk_cache.h"
#include "inference/evaluation/scoring.h"

#include <random>

namespace ws {
namespace {

/// What a chat template puts around a user's first message, and a mark that it is known by.
struct ChatFormat {
    std::string_view mark;
    std::string_view before;
    std::string_view after;
};

constexpr std::array chatFormats{
    ChatFormat{"<|im_sep|>", "<|im_start|>user<|im_sep|>", "<|im_end|><|im_start|>assistant<|im_sep|>"},
    ChatFormat{"<|im_start|>", "<|im_start|>user\n", "<|im_end|>\n<|im_start|>assistant\n"},
    ChatFormat{"<|start_header_id|>", "<|start_header_id|>user<|end_header_id|>\n\n",
               "<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\n"},
    ChatFormat{"<|header_start|>", "<|header_start|>user<|header_end|>\n\n",
               "<|eot|><|header_start|>assistant<|header_end|>\n\n"},
    ChatFormat{"<start_of_turn>", "<start_of_turn>user\n", "<end_of_turn>\n<start_of_turn>model\n"},
    ChatFormat{"<|turn>", "<|turn>user\n", "<turn|>\n<|turn>model\n"},
    ChatFormat{"<|start_of_role|>", "<|start_of_role|>user<|end_of_role|>",
               "<|end_of_text|>\n<|start_of_role|>assistant<|end_of_role|>"},
    ChatFormat{"<|channel|>", "<|start|>user<|message|>", "<|end|><|start|>assistant"},
    ChatFormat{"<｜User｜>", "<｜User｜>", "<｜Assistant｜>"},
    ChatFormat{"[INST]", "[INST] ", "[/INST]"},
    ChatFormat{"<|end|>", "<|user|>\n", "<|end|>\n<|assistant|>\n"},
    ChatFormat{"", "User: ", "\nAssistant:"},
};

/// A prompt that begins with this is a user's message.
constexpr char chatMark = '?';

/// The kinds alternate, so that any evenly spaced choice has them all.
constexpr std::array<std::string_view, 64> prompts{
    "The",
    "import os\nimport sys\n\n\nclass",
    "In 1874, the",
    "?Explain how vaccines train the immune system.",
    "Die Stadt liegt",
    "Abstract\n\nWe",
    "#include <stdio.h>\n#include <stdlib.h>\n\n",
    "She",
    "This Agreement is",
    "?Write a Python function that merges two sorted lists.",
    "The species was first",
    "近年来，",
    "Theorem 1. Let",
    "\"I don't",
    "function",
    "WASHINGTON (AP) —",
    "La historia de",
    "He was born in",
    "?A train covers 180 km in 2.5 hours. How fast is it? Think step by step.",
    "Ingredients:\n",
    "package main\n\nimport (",
    "Patients with",
    "I've been",
    "Section 4. Limitation of liability.",
    "Le gouvernement",
    "The album",
    "def",
    "?Give me some advice for a first job interview.",
    "Shares of",
    "During the war,",
    "SELECT",
    "How to",
    "В начале",
    "The court held that",
    "Once upon a time",
    "# Installation\n\n",
    "?Translate into French and German: The museum opens at nine.",
    "The energy of",
    "/*\n * Copyright",
    "After the season,",
    "今日は",
    "Q: Why",
    "<!DOCTYPE html>\n",
    "A",
    "?Write a short story about a lighthouse keeper.",
    "Problem: Find all",
    "The film",
    "    def __init__(self,",
    "O Brasil",
    "Dear",
    "{\n  \"name\":",
    "Philosophers have",
    "?¿Cuáles fueron las causas de la Revolución francesa?",
    "The river",
    "public class",
    "Terms and Conditions\n\n1.",
    "في عام",
    "According to",
    "?请简单介绍一下机器学习。",
    "Table 2.",
    "use std::",
    "भारत में",
    "Chapter 3\n\n",
    "We"};

constexpr int64_t ownTextLength = ownTextTokens / std::ssize(prompts);

std::string promptText(std::string_view prompt, const ChatFormat& format) {
    return prompt.front() == chatMark ? fmt::format("{}{}{}", format.before, prompt.substr(1), format.after)
                                      : std::string(prompt);
}

/// As many sequences as keep the cache within a gigabyte, or an eighth of the weights. It does not depend on the free
/// memory, since the last digits of a product depend on its rows, and the samples on those digits.
size_t sequencesAtOnce(const Runner& runner, TokenId anyToken, int64_t length) {
    SequenceCache cache{length};
    runner.continueSequences(std::span(&anyToken, 1), 1, cache);
    int64_t cached = 1;
    for (const auto& [layer, memory] : cache.layers) {
        cached += memory.first.elements() + memory.second.elements();
    }
    int64_t weights = 0;
    for (const NetworkLayer& layer : runner.network().layers) {
        for (const Module& module : layer.modules) {
            weights += module.weight->elements();
        }
    }
    return static_cast<size_t>(std::max<int64_t>(std::max(int64_t{1} << 28, weights / 8) / cached, 1));
}

/// Goes on from each sequence's prompt.
void sampleBatch(const Runner& runner, std::span<std::vector<TokenId>> sequences, int64_t length, int64_t ids,
                 std::mt19937& random) {
    SequenceCache cache{length};
    const int64_t count = std::ssize(sequences);
    for (size_t position = 0; std::cmp_less(position + 1, length); ++position) {
        std::vector<TokenId> last;
        std::vector<float> draws;
        for (const std::vector<TokenId>& sequence : sequences) {
            last.push_back(sequence[position]);
            draws.push_back(static_cast<float>((random() >> 8) + 1) * 0x1p-24F);
        }
        const Array totals = nextLogits(runner, runner.continueSequences(last, count, cache), ids)
                                 .call("softmax.int", {-1})
                                 .call("cumsum_", {-1});
        const Array levels = Array::of(draws).beside(totals).unsqueeze(1) * totals.narrow(1, totals.size(1) - 1, 1);
        const std::vector<int64_t> chosen = totals.call("searchsorted.Tensor", {levels}).integers();
        for (size_t index = 0; index < sequences.size(); ++index) {
            if (sequences[index].size() == position + 1) {
                sequences[index].push_back(static_cast<TokenId>(std::min(chosen[index], totals.size(1) - 1)));
            }
        }
        runner.session().job().advance(count);
    }
}

} // namespace

size_t chatFormatOf(const Container& container) {
    std::string text = asText(ggufValue(container, "tokenizer.chat_template"));
    for (const char* name : {"chat_template.jinja", "chat_template.json", "tokenizer_config.json"}) {
        if (const SideFile* file = sideFile(container, name); file != nullptr && text.empty()) {
            text = contentsOf(*file);
            text = contains(name, ".json") ? parseJsonObject<Json>(text, name).value("chat_template", Json("")).dump()
                                           : text;
        }
    }
    return static_cast<size_t>(
        std::ranges::find_if(
            chatFormats, [&](const ChatFormat& format) { return format.mark.empty() || contains(text, format.mark); }) -
        chatFormats.begin());
}

std::string ownTextPrompts() {
    return join({prompts.begin(), prompts.end()}, "\n");
}

std::vector<TokenId> promptTokens(const Job& job, const Tokenizer& tokenizer, std::string_view text) {
    std::vector<TokenId> tokens = tokenizer.encode(job, text);
    // What follows both of two different texts is the tokenizer's own.
    const std::vector<TokenId> first = tokenizer.encode(job, "a");
    const std::vector<TokenId> second = tokenizer.encode(job, "1");
    const auto added =
        std::mismatch(first.rbegin(), first.rend(), second.rbegin(), second.rend()).first - first.rbegin();
    tokens.resize(static_cast<size_t>(std::max<int64_t>(std::ssize(tokens) - (first == second ? 0 : added), 0)));
    return tokens;
}

std::vector<std::vector<TokenId>> sampleOwnText(const Runner& runner, const Tokenizer& tokenizer, size_t chatFormat) {
    Session& session = runner.session();
    Job& job = session.job();
    const int64_t length = std::min(ownTextLength, runner.network().context);
    std::vector<std::vector<TokenId>> sequences;
    for (const std::string_view prompt : prompts) {
        if (std::vector<TokenId> tokens = promptTokens(job, tokenizer, promptText(prompt, chatFormats.at(chatFormat)));
            !tokens.empty()) {
            tokens.resize(std::min(tokens.size(), static_cast<size_t>(length)));
            sequences.push_back(std::move(tokens));
        }
    }
    if (sequences.empty()) {
        failAt(runner.network().path, "its tokenizer gives no prompt a token; calibrate on a text of your own alone.");
    }
    const size_t batch = sequencesAtOnce(runner, sequences.front().front(), length);
    job.beginStage("Sampling the model's own text", std::ssize(sequences) * (length - 1));
    session.keepWeights();
    for (size_t first = 0; first < sequences.size(); first += batch) {
        const std::span own = std::span(sequences).subspan(first, std::min(batch, sequences.size() - first));
        const Key key = makeKey("own text", runner.network().key, std::vector(own.begin(), own.end()), length, first);
        if (const TensorPtr stored = findOnDisk(job, key)) {
            const std::vector<TokenId> tokens = valuesIn<TokenId>(readAll(job, *stored));
            for (auto next = tokens.begin(); std::vector<TokenId> & sequence : own) {
                sequence.assign(next, next + length);
                next += length;
            }
            job.advance(std::ssize(own) * (length - 1));
            continue;
        }
        std::mt19937 random(first); // The samples must repeat.
        sampleBatch(runner, own, length, tokenizer.size(), random);
        std::string bytes;
        for (const std::vector<TokenId>& sequence : own) {
            bytes += bytesOfAll(sequence);
        }
        storeOnDisk(key, std::move(bytes));
    }
    session.dropKeptWeights();
    return sequences;
}

} // namespace ws
