#include "model/copies.h"

#include <set>

namespace ws {
namespace {

/// "best" and "model" for "best_model", "best-model" and "bestModel". "netG" is one word.
std::vector<std::string> wordsOf(std::string_view key) {
    const auto isLower = [&](size_t at) { return at < key.size() && key[at] >= 'a' && key[at] <= 'z'; };
    std::string spaced;
    for (size_t at = 0; at < key.size(); ++at) {
        const bool startsWord = at > 0 && key[at] >= 'A' && key[at] <= 'Z' && isLower(at - 1) && isLower(at + 1);
        spaced.append(startsWord ? "_" : "").push_back(key[at] == '-' || key[at] == ' ' ? '_' : key[at]);
    }
    return split(lowerCase(spaced), '_');
}

bool isWordForModel(const std::string& word) {
    return isOneOf(word, {"model", "state", "dict", "statedict", "sd", "weights", "wts", "params", "parameters", "net",
                          "network", "checkpoint", "ckpt", "val", "valid", "dev"});
}

/// How a key suggests a copy. Layers have the weaker words too, as "avg_branch" and "last_block" do.
enum class CopyHint : uint8_t { None, Clear, IfBesideOriginal };

/// `rest` gets the key's other words, joined.
CopyHint copyHintIn(std::string_view key, std::string& rest) {
    std::vector<std::string> words = wordsOf(key);
    const auto take = [&](std::initializer_list<std::string_view> marks) {
        return std::erase_if(words, [&](const std::string& word) { return isOneOf(word, marks); }) > 0;
    };
    if (take({"ema", "swa"}) || contains(key, "EMA") || isOneOf(key, {"shadow_params", "current_model_state"})) {
        return CopyHint::Clear;
    }
    if (take({"best", "avg", "average", "averaged", "polyak", "backup"})) {
        rest = join(words, "_");
        return std::ranges::all_of(words, isWordForModel) ? CopyHint::Clear : CopyHint::IfBesideOriginal;
    }
    const bool isOfOtherTime = take({"last", "latest", "final", "prev", "previous", "old", "init", "initial"});
    return isOfOtherTime && !words.empty() && std::ranges::all_of(words, isWordForModel) ? CopyHint::Clear
                                                                                         : CopyHint::None;
}

/// Calls `visit(parent, key)` for the keys that lead to a tensor, up to the first number: within a numbered block,
/// "ema" is a layer, such as efficient multi-scale attention. `parent` ends in a dot.
template <typename Visit>
void forEachKey(std::string_view name, const Visit& visit) {
    for (size_t start = 0, dot = name.find('.'); dot != std::string_view::npos;
         start = dot + 1, dot = name.find('.', start)) {
        const std::string_view key = name.substr(start, dot - start);
        if (parseSize(key)) {
            return;
        }
        visit(name.substr(0, start), key);
    }
}

/// The starts of names, each with its last dot, under which a copy may be.
std::set<std::string_view> possibleCopies(const Model& model) {
    std::set<std::string_view> found;
    // Names are in order, so those that share a key follow one another.
    std::vector<std::pair<std::string_view, std::string_view>> keys;
    std::string_view previous;
    for (const Weight& weight : model.weights) {
        const std::string_view name = weight.name;
        forEachKey(name, [&](std::string_view parent, std::string_view key) {
            if (!previous.starts_with(name.substr(0, parent.size() + key.size() + 1))) {
                keys.emplace_back(parent, key);
            }
        });
        // The counter of PyTorch's AveragedModel, whatever key it is saved under.
        if (name.ends_with(".n_averaged")) {
            found.insert(name.substr(0, name.rfind('.') + 1));
        }
        previous = name;
    }
    std::multimap<std::string, std::string_view> byOriginal;
    for (const auto& [parent, key] : keys) {
        const std::string_view prefix(parent.data(), parent.size() + key.size() + 1);
        std::string rest;
        if (const CopyHint hint = copyHintIn(key, rest); hint == CopyHint::Clear) {
            found.insert(prefix);
        } else if (hint == CopyHint::IfBesideOriginal) {
            byOriginal.emplace(std::string(parent) + rest, prefix);
        }
    }
    for (size_t index = 0; index < keys.size() && !byOriginal.empty(); ++index) {
        const std::string original = std::string(keys[index].first) + join(wordsOf(keys[index].second), "_");
        for (auto copy = byOriginal.find(original); copy != byOriginal.end(); copy = byOriginal.find(original)) {
            found.insert(byOriginal.extract(copy).mapped());
        }
    }
    return found;
}

/// The shapes of the parameters that count so far.
class CountedShapes {
public:
    void add(const Weight& weight) {
        if (isParameter(weight.role)) {
            ++counts_[weight.values->shape()];
            ++total_;
        }
    }

    bool areRepeatedBy(const std::vector<Weight*>& weights) {
        std::map<Shape, int64_t> seen;
        int64_t repeating = 0;
        int64_t own = 0;
        for (const Weight* weight : weights) {
            const Shape& shape = weight->values->shape();
            if (isParameter(weight->role) && !shape.empty()) {
                ++(++seen[shape] <= counts_[shape] ? repeating : own);
            }
        }
        // One layer has a weight and a bias, and may well have the shapes of another.
        return repeating > own && (repeating > 2 || 2 * repeating > total_);
    }

private:
    std::map<Shape, int64_t> counts_;
    int64_t total_ = 0;
};

} // namespace

// A copy has a key that suggests one, and repeats the shapes of other parameters. With nothing to repeat, it is the
// model.
void markCopiesOfModel(Model& model) {
    const std::set<std::string_view> prefixes = possibleCopies(model);
    if (prefixes.empty()) {
        return;
    }
    std::map<std::string_view, std::vector<Weight*>> candidates;
    CountedShapes counted;
    for (Weight& weight : model.weights) {
        const std::string_view name = weight.name;
        size_t dot = name.find('.');
        while (dot != std::string_view::npos && !prefixes.contains(name.substr(0, dot + 1))) {
            dot = name.find('.', dot + 1);
        }
        if (dot == std::string_view::npos) {
            counted.add(weight);
        } else if (weight.role != Role::Optimizer) {
            candidates[name.substr(0, dot + 1)].push_back(&weight);
        }
    }
    for (const auto& [prefix, weights] : candidates) {
        const bool isCopy = counted.areRepeatedBy(weights);
        for (Weight* weight : weights) {
            weight->role = isCopy ? Role::Ema : weight->role;
            counted.add(*weight);
        }
    }
}

} // namespace ws
