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

/// Whether a key suggests a copy. `isSibling` says whether these words, joined, are another key beside it.
bool namesCopy(std::string_view key, const std::function<bool(const std::string&)>& isSibling) {
    std::vector<std::string> rest = wordsOf(key);
    const auto take = [&](std::initializer_list<std::string_view> marks) {
        return std::erase_if(rest, [&](const std::string& word) { return isOneOf(word, marks); }) > 0;
    };
    if (take({"ema", "swa"}) || contains(key, "EMA") || isOneOf(key, {"shadow_params", "current_model_state"})) {
        return true;
    }
    // Layers have such words too, as "avg_branch" and "last_block" do, so the rest of the key must name a model.
    if (take({"best", "avg", "average", "averaged", "polyak", "backup"})) {
        return std::ranges::all_of(rest, isWordForModel) || isSibling(join(rest, "_"));
    }
    return take({"last", "latest", "final", "prev", "previous", "old", "init", "initial"}) && !rest.empty() &&
           std::ranges::all_of(rest, isWordForModel);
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
    std::set<std::pair<std::string_view, std::string_view>> keys;
    for (const Weight& weight : model.weights) {
        forEachKey(weight.name, [&](std::string_view parent, std::string_view key) { keys.emplace(parent, key); });
        // The counter of PyTorch's AveragedModel, whatever key it is saved under.
        if (weight.name.ends_with(".n_averaged")) {
            found.insert(std::string_view(weight.name).substr(0, weight.name.rfind('.') + 1));
        }
    }
    std::set<std::string> spelledAlike;
    for (const auto& [parent, key] : keys) {
        spelledAlike.insert(std::string(parent) + join(wordsOf(key), "_"));
    }
    for (const auto& [parent, key] : keys) {
        const std::string start(parent);
        if (namesCopy(key, [&](const std::string& words) { return spelledAlike.contains(start + words); })) {
            found.emplace(parent.data(), parent.size() + key.size() + 1);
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
