#include "model/rank_share.h"

#include "formats/shards.h"

namespace ws {
namespace {

/// DeepSpeed, Megatron, verl and others number their ranks in the name of a file or its folder. A LoRA's name may have
/// a rank too, so either the name is a known one, or ranks 0 and 1 are both there.
bool isOneOfSeveralRanks(const fs::path& file) {
    const fs::path whole = fs::absolute(file).lexically_normal();
    const std::string path = whole.string();
    const std::string name = whole.filename().string();
    if (contains(name, "zero_pp_rank_") || (matchesGlob("*world_size_*_rank_*", name) && !contains(name, "size_1_"))) {
        return true;
    }
    constexpr std::string_view word = "rank";
    const size_t nearby = whole.parent_path().parent_path().string().size();
    for (size_t at = path.find(word, nearby); at != std::string::npos; at = path.find(word, at + 1)) {
        const size_t first = std::min(path.find_first_not_of("_-", at + word.size()), path.size());
        const size_t digits = std::min(path.find_first_not_of("0123456789", first), path.size()) - first;
        const auto ofRank = [&](int rank) {
            return std::string(path).replace(first, digits, fmt::format("{:0{}}", rank, digits));
        };
        if (digits > 0 && ((path.substr(0, at).ends_with("mp_") && path != ofRank(0)) ||
                           (!isMissing(ofRank(0)) && !isMissing(ofRank(1))))) {
            return true;
        }
    }
    return false;
}

/// ZeRO-3 leaves a parameter empty, since each rank holds its slices elsewhere. FSDP leaves a flat slice of it.
bool isUngathered(const Weight& weight) {
    const Shape& shape = weight.values->shape();
    if (shape.size() != 1 || !isParameter(weight.role) || weight.role == Role::Other) {
        return false;
    }
    return shape[0] == 0 ||
           (lastPart(weight.name) == "weight" && !weight.isQuantized() && isWideFloat(weight.values->dtype()) &&
            isOneOf(lastPart(moduleOf(weight.name)),
                    {"embed_tokens", "wte", "word_embeddings", "lm_head", "q_proj", "o_proj", "down_proj"}));
}

} // namespace

void noteShareOfRank(Model& model) {
    Container& container = model.container;
    std::vector<std::string> ungathered;
    bool isFlattened = false;
    for (const Weight& weight : model.weights) {
        if (isUngathered(weight)) {
            ungathered.push_back(weight.name);
        }
        isFlattened = isFlattened || contains(weight.name, "flat_param");
    }
    constexpr std::string_view advice =
        "open the folder that holds every rank's files, or gather the model with the code that trained it";
    if (!ungathered.empty()) {
        const std::string sign =
            fmt::format("{} empty or flat ({})",
                        ungathered.size() == 1 ? "a weight is" : formatCount(std::ssize(ungathered)) + " weights are",
                        listSome(ungathered));
        container.doubt(fmt::format("This looks like one rank's share of a model, saved under ZeRO-3 or FSDP without "
                                    "gathering it: {}. The counts cover only what is here.",
                                    sign));
        container.exportRefusal = fmt::format("it is one rank's share of a model, since {}; {}", sign, advice);
    } else if (isFlattened || container.metadata.contains("DCP_SHARDING_INFO") ||
               (!container.format->isSplitByRank && isOneOfSeveralRanks(container.weightFiles.front()->path()))) {
        container.doubt("This is one rank's share of a model, so the counts cover only what is here.");
        // A file that is opened by itself may be converted by itself.
        if (container.isFolder) {
            container.exportRefusal = fmt::format("it is one rank's share of a model; {}", advice);
        }
    }
}

} // namespace ws
