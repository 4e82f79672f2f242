// vocab.json with merges.txt. They do not say how text is split, so the tokenizer's class has to.

#include "base/unicode.h"
#include "formats/folder_names.h"
#include "formats/refusals.h"
#include "tokenizer/encoding/normal_form.h"
#include "tokenizer/encoding/pipeline.h"
#include "tokenizer/sources.h"
#include "tokenizer/word_patterns.h"

namespace ws {
namespace {

void readMerges(std::string_view text, const fs::path& path, MergeList& list) {
    for (int64_t number = 1; !text.empty(); ++number) {
        const std::string_view line = takeLine(text);
        if (line.empty() || (number == 1 && line.starts_with("#version"))) {
            continue;
        }
        if (std::ranges::count(line, ' ') != 1) {
            failDamaged(path, "line {} is not a pair of tokens", number);
        }
        list.merges.emplace_back(line.substr(0, line.find(' ')), line.substr(line.find(' ') + 1));
    }
    if (list.merges.empty()) {
        failUnusableTokenizer(path, "it holds no merges");
    }
}

} // namespace

Pipeline mergesPipeline(std::string vocabulary, const fs::path& path, const Container& container) {
    const SideFile* mergesFile = sideFile(container, "merges.txt");
    if (mergesFile == nullptr) {
        refuseToEncode(path, "it has no merges.txt beside it");
    }
    TokenizerConfigs configs = readTokenizerConfigs(container);
    const std::string used = usedTokenizerClass(container, configs);
    if (!isOneOf(used, {"GPT2", "Qwen2", "Roberta"})) {
        refuseUnknownSplitting(path, used);
    }
    const bool isQwen = used == "Qwen2";
    const bool isRoberta = used == "Roberta";
    Pipeline pipeline(path);
    pipeline.name = fmt::format("byte-level BPE ({} and merges.txt)", path.filename().string());
    MergeList list;
    for (const Token& token : readVocabJson(std::move(vocabulary), path)) {
        list.ids.set(token.piece,
                     pipeline.setText(token.id, spelledToken(token.id, token.piece, {.isByteLevel = true}).text));
    }
    const std::string merges = decodeText(contentsOf(*mergesFile), mergesFile->source);
    readMerges(merges, mergesFile->source, list);

    // The classes have these by default.
    configs.specialTokens.emplace("unk_token", isRoberta ? "<unk>" : "<|endoftext|>");
    configs.specialTokens.emplace("eos_token", isRoberta ? "</s>" : "<|endoftext|>");
    configs.specialTokens.emplace("bos_token", isRoberta ? "<s>" : "<|endoftext|>");
    if (isRoberta) {
        configs.specialTokens.emplace("pad_token", "<pad>");
        configs.specialTokens.emplace("mask_token", "<mask>");
    }
    PieceIds allIds = list.ids;
    addConfiguredTokens(configs, allIds, pipeline);
    pipeline.addEnd(allIds.find(pieceWithRole(configs, "eos")));
    for (const auto& [role, place] : {std::pair{"bos", &pipeline.before}, {"eos", &pipeline.after}}) {
        const TokenId id = allIds.find(pieceWithRole(configs, role));
        if ((isRoberta || isTrue(member(configs.config, fmt::format("add_{}_token", role).c_str()))) && id != noToken) {
            place->push_back(id);
        }
    }

    if (isQwen) {
        pipeline.normalizers.emplace_back([](std::string_view text) { return inNormalForm(text, {true, false}); });
    }
    pipeline.splitters.push_back(splitBy(TextPattern::ofKnownRegex(isQwen ? qwen2Words : gpt2Words)));
    if (isTrue(member(configs.config, "add_prefix_space"))) {
        pipeline.splitters.insert(isQwen ? pipeline.splitters.end() : pipeline.splitters.begin(),
                                  markSpaces(" ", Prepend::Always));
    }
    pipeline.splitters.push_back(spellBytes());
    pipeline.model = bpeByMerges(std::move(list), mergesFile->source);
    return pipeline;
}

} // namespace ws
