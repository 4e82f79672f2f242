#include "formats/meta.h"

#include "base/limits.h"
#include "base/text.h"
#include "formats/folder_names.h"
#include "formats/format.h"
#include "formats/shards.h"
#include "formats/side_files.h"
#include "tensor/assembled.h"

#include <unordered_map>

namespace ws {
namespace {

constexpr std::string_view embeddingName = "tok_embeddings.weight";

struct RankName {
    int64_t rank;
    size_t digits;
    std::string extension;

    std::string nameOf(int64_t other) const { return fmt::format("consolidated.{:0{}}.{}", other, digits, extension); }
};

std::optional<RankName> parseRankName(std::string_view name) {
    const std::vector<std::string> parts = split(name, '.');
    const auto rank = parts.size() == 3 && parts[0] == "consolidated" ? parseSize(parts[1]) : std::nullopt;
    return rank && *rank < limits::ranks ? std::optional(RankName{*rank, parts[1].size(), parts[2]}) : std::nullopt;
}

const Tensor* findEnding(const std::vector<StoredTensor>& tensors, std::string_view end, size_t rank) {
    const auto found = std::ranges::find_if(tensors, [&](const StoredTensor& tensor) {
        return tensor.name.ends_with(end) && tensor.values->shape().size() == rank && tensor.values->elements() > 0;
    });
    return found == tensors.end() ? nullptr : found->values.get();
}

/// The whole model's sizes, by which a rank's shapes are judged. Zero where nothing tells.
struct Sizes {
    int64_t hidden = 0;
    int64_t queries = 0;
    int64_t keys = 0;
};

Sizes sizesOf(const fs::path& folder, const std::vector<StoredTensor>& oneRank) {
    const fs::path path = folder / metaParamsFileName;
    const Json params = isMissing(path) ? Json::object() : parseMetaParams(readTextFile(path), path);
    const auto size = [&](const char* key, int64_t fallback) { return asSize(member(params, key)).value_or(fallback); };
    const Tensor* norm = findEnding(oneRank, "attention_norm.weight", 1);
    const int64_t hidden = size("dim", norm != nullptr ? norm->elements() : 0);
    const int64_t heads = size("n_heads", 0);
    if (heads == 0) {
        return {hidden, hidden, 0};
    }
    const int64_t headSize = size("head_dim", hidden / heads);
    return {hidden, checkedMul(heads, headSize), checkedMul(size("n_kv_heads", heads), headSize)};
}

/// The last rank leaves no gap in the numbers when it is missing, but the query matrix tells how many there are.
int64_t ranksByShape(const Sizes& sizes, const std::vector<StoredTensor>& oneRank) {
    const Tensor* queries = findEnding(oneRank, ".wq.weight", 2);
    const bool tells = queries != nullptr && sizes.queries % queries->shape()[0] == 0;
    return tells ? std::min(sizes.queries / queries->shape()[0], limits::ranks) : 0;
}

/// "wq" for "layers.0.attention.wq.weight".
std::string_view layerOf(std::string_view name) {
    return lastPart(name.substr(0, name.rfind('.')));
}

/// Empty for a tensor of which each rank has a copy.
std::optional<size_t> splitDimension(const std::string& name, const Shape& shape, const Sizes& sizes) {
    const std::string_view module = layerOf(name);
    if (shape.size() < 2) {
        const bool followsRows =
            shape.size() == 1 && name.ends_with(".bias") && isOneOf(module, {"wq", "wk", "wv", "w1", "w3", "output"});
        return followsRows ? std::optional<size_t>(0) : std::nullopt;
    }
    // Llama 2 cuts the embedding's columns, and Llama 3 its rows.
    const bool byColumns = module == "tok_embeddings" ? shape[1] != sizes.hidden : isOneOf(module, {"wo", "w2"});
    return byColumns ? 1 : 0;
}

bool isKnownMatrix(const std::string& name) {
    return name.ends_with(".weight") &&
           isOneOf(layerOf(name), {"wq", "wk", "wv", "wo", "w1", "w2", "w3", "output", "tok_embeddings"});
}

TensorPtr joined(const fs::path& folder, const std::string& name, std::vector<TensorPtr> parts, const Sizes& sizes) {
    const Tensor& first = *parts.front();
    const std::optional<size_t> dimension = splitDimension(name, first.shape(), sizes);
    for (const TensorPtr& part : parts) {
        Shape shape = part->shape();
        if (dimension && shape.size() == first.shape().size()) {
            shape[*dimension] = first.shape()[*dimension];
        }
        if (shape != first.shape() || part->dtype() != first.dtype()) {
            failAt(folder, "its ranks disagree on the shape or type of '{}'; download them again.", name);
        }
    }
    if (!dimension) {
        return parts.front();
    }
    // With more ranks than key-value heads, neighbouring ranks repeat a head.
    const int64_t rows = checkedMul(first.shape()[0], std::ssize(parts));
    if ((contains(name, ".wk.") || contains(name, ".wv.")) && sizes.keys > 0 && rows > sizes.keys &&
        rows % sizes.keys == 0) {
        std::erase_if(parts, [rank = int64_t{0}, repeats = rows / sizes.keys](const TensorPtr&) mutable {
            return rank++ % repeats != 0;
        });
    }
    return concatenated(parts, *dimension);
}

void joinRanks(const fs::path& folder, std::vector<std::vector<StoredTensor>> ranks, const Sizes& sizes,
               Checkpoint& checkpoint) {
    std::unordered_map<std::string, std::vector<TensorPtr>> parts;
    for (const std::vector<StoredTensor>& rank : ranks) {
        for (const StoredTensor& tensor : rank) {
            parts[tensor.name].push_back(tensor.values);
        }
    }
    for (const auto& [name, found] : parts) {
        if (found.size() != ranks.size()) {
            failAt(folder, "only {} of its {} ranks hold '{}'; download them again.", found.size(), ranks.size(), name);
        }
    }
    std::vector<std::string> guessed;
    for (StoredTensor& tensor : ranks.front()) {
        if (tensor.values->shape().size() > 1 && !isKnownMatrix(tensor.name)) {
            guessed.push_back(tensor.name);
        }
        tensor.values = joined(folder, tensor.name, parts[tensor.name], sizes);
        tensor.encoding = nullptr;
        checkpoint.tensors.push_back(std::move(tensor));
    }
    if (!guessed.empty()) {
        checkpoint.container.doubt(fmt::format(
            "Llama has no such matrices, so joining their ranks by rows is a guess: {}.", listSome(guessed)));
        checkpoint.container.exportRefusal =
            fmt::format("nothing says how the ranks of {} join; convert it with the code that came with the model",
                        listSome(guessed));
    }
}

} // namespace

bool isRankFileName(std::string_view name) {
    const auto parsed = parseRankName(name);
    return parsed && isOneOf(parsed->extension, {"pth", "pt", "safetensors"});
}

void readRanks(Job& job, const fs::path& anyRank, Checkpoint& checkpoint) {
    const fs::path folder = folderOf(anyRank);
    RankName pattern = parseRankName(anyRank.filename().string()).value_or(RankName());
    std::map<int64_t, std::vector<StoredTensor>> found;
    for (const std::string& name : namesIn(folder)) {
        const auto parsed = parseRankName(name);
        if (!parsed || parsed->extension != pattern.extension) {
            continue;
        }
        pattern.digits = std::min(pattern.digits, parsed->digits);
        readFileOfSet(job, folder / name, checkpoint);
        if (!found.emplace(parsed->rank, std::exchange(checkpoint.tensors, {})).second) {
            failAt(folder, "two of its files are both rank {}; move one away.", parsed->rank);
        }
    }
    std::vector<std::vector<StoredTensor>> ranks;
    std::ranges::transform(found, std::back_inserter(ranks), [](auto& rank) { return std::move(rank.second); });
    const auto fullest = std::ranges::max_element(ranks, {}, &std::vector<StoredTensor>::size);
    if (fullest == ranks.end()) {
        failAt(anyRank, "it cannot be opened (no such file or directory); check the path.");
    }
    const Sizes sizes = sizesOf(folder, *fullest);
    const int64_t byShape = ranksByShape(sizes, *fullest);
    const int64_t byNumber = found.rbegin()->first + 1;
    if (byShape > 0 && byShape < byNumber) {
        failAt(folder, "it has files for {} ranks, and their shapes are those of {}; move the other model's away.",
               byNumber, byShape);
    }
    std::vector<std::string> missing;
    for (int64_t rank = 0; rank < std::max(byShape, byNumber); ++rank) {
        if (!found.contains(rank)) {
            missing.push_back(pattern.nameOf(rank));
        }
    }
    noteMissingShards(checkpoint.container, folder, missing);
    if (ranks.size() == 1 && missing.empty()) {
        checkpoint.tensors = std::move(ranks.front());
    } else if (checkpoint.container.damage.empty()) {
        joinRanks(folder, std::move(ranks), sizes, checkpoint);
    } else {
        // Without every rank, only what each has a copy of is whole.
        std::ranges::copy_if(*fullest, std::back_inserter(checkpoint.tensors), [&](const StoredTensor& tensor) {
            return !splitDimension(tensor.name, tensor.values->shape(), sizes);
        });
    }
}

bool hasMetaNames(const Checkpoint& checkpoint) {
    return std::ranges::any_of(checkpoint.tensors, [](const StoredTensor& tensor) {
        return tensor.name == embeddingName || tensor.name == "layers.0.attention_norm.weight";
    });
}

Json parseMetaParams(std::string_view text, const fs::path& path) {
    Json params = parseJsonObject<Json>(text, path);
    // Meta's training code nests them.
    const Json* inner = member(params, "model");
    return inner != nullptr && inner->is_object() ? *inner : params;
}

Json metaParams(const Container& container) {
    const SideFile* side = sideFile(container, metaParamsFileName);
    return side != nullptr ? parseMetaParams(contentsOf(*side), side->source) : Json::object();
}

} // namespace ws
