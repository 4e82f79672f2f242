#include "architecture/family.h"

#include "base/text.h"

namespace ws {
namespace {

bool matchesAnyGlob(const std::vector<std::string>& globs, const std::string& module) {
    return std::ranges::any_of(globs, [&](const std::string& glob) { return matchesGlob(glob, module); });
}

/// Such as "heads*head_size + kv_heads*head_size, hidden".
std::vector<JoinedAxes> parseDimensions(std::string text) {
    std::erase(text, ' ');
    std::vector<JoinedAxes> dimensions;
    for (const std::string& dimension : text.empty() ? std::vector<std::string>() : split(text, ',')) {
        JoinedAxes& joined = dimensions.emplace_back();
        for (const std::string& product : split(dimension, '+')) {
            joined.push_back(split(product, '*'));
        }
    }
    return dimensions;
}

TensorRow parseRow(const std::string& name, const Json& entry, Stack stack) {
    const std::optional<Part> part = parsePart(entry.at(0).get<std::string>());
    if (!part) {
        throw std::logic_error(fmt::format("The row of {} names no part.", name));
    }
    const Json options = entry.size() > 2 ? entry[2] : Json::object();
    const std::string role = options.value("role", "");
    TensorRow row{name,
                  options.value("gguf", ""),
                  options.value("meta", ""),
                  stack,
                  *part,
                  parseDimensions(entry.size() > 1 ? entry[1].get<std::string>() : ""),
                  options.value("transposed", false),
                  role.empty() ? std::nullopt : std::optional(role == "bias" ? Role::Bias : Role::Buffer),
                  options.value("when", ""),
                  options.value("bias", "")};
    row.part.isKnown = true;
    return row;
}

const std::string& nameIn(const TensorRow& row, Naming naming) {
    return naming == Naming::Gguf ? row.gguf : naming == Naming::Meta ? row.meta : row.name;
}

} // namespace

bool LoadingQuirks::renames(const std::string& module) const {
    return matchesAnyGlob(renamed, module);
}

bool LoadingQuirks::neverQuantizes(const std::string& module) const {
    return matchesAnyGlob(unquantized, module);
}

std::vector<JoinedAxes> TensorMatch::dimensions(bool asStored) const {
    std::vector<JoinedAxes> found = row->dimensions;
    if (isBias) {
        found.resize(std::min<size_t>(found.size(), 1));
    } else if (asStored && row->isTransposed) {
        std::swap(found[found.size() - 2], found.back());
    }
    return found;
}

Family::Family(std::string type, Json description)
    : modelType(std::move(type)), className(description.value("class", "")),
      headModule(description.value("head", "lm_head")), description_(std::move(description)),
      base_(description_.value("base", "")) {
    tiesHeadByDefault = isTrue(&fact("/defaults/tie_word_embeddings"));
    const Json quirks = description_.value("loading", Json::object());
    loading = {quirks.value("renamed", std::vector<std::string>()),
               quirks.value("unquantized", std::vector<std::string>())};
    for (const auto& [stack, names, tensors] : {std::tuple{Stack::None, "/none", "/tensors"},
                                                {Stack::Layers, "/layer_list", "/layer_tensors"},
                                                {Stack::Encoder, "/encoder_list", "/encoder_tensors"}}) {
        for (const Json& name : fact(names)) {
            stackNames_.push_back({name.get<std::string>() + ".", stack, Naming::Transformers});
        }
        for (const auto& [name, entry] : fact(tensors).items()) {
            rows.push_back(parseRow(name, entry, stack));
        }
    }
    stackNames_.push_back({"blk.", Stack::Layers, Naming::Gguf});
    stackNames_.push_back({"layers.", Stack::Layers, Naming::Meta});
    for (size_t index = 0; index < rows.size(); ++index) {
        for (const Naming naming : {Naming::Transformers, Naming::Gguf, Naming::Meta}) {
            if (const std::string& name = nameIn(rows[index], naming); !name.empty()) {
                positions_[static_cast<size_t>(rows[index].stack)][static_cast<size_t>(naming)].emplace(name, index);
            }
        }
    }
}

const Json& Family::fact(const std::string& path) const {
    static const Json none;
    const Json::json_pointer pointer(path);
    return description_.contains(pointer) ? description_[pointer] : none;
}

std::optional<TensorMatch> Family::matchRow(std::string_view name, Stack stack, Naming naming) const {
    const auto& positions = positions_[static_cast<size_t>(stack)][static_cast<size_t>(naming)];
    auto found = positions.find(name);
    const bool isBias = found == positions.end() && name.ends_with(".bias");
    if (isBias || (found == positions.end() && name.ends_with(".weight"))) {
        found = positions.find(name.substr(0, name.rfind('.')));
    }
    return found != positions.end() ? std::optional(TensorMatch{&rows[found->second], isBias}) : std::nullopt;
}

std::optional<TensorMatch> Family::matchWithinBase(std::string_view name, Naming naming) const {
    for (const StackName& list : stackNames_) {
        const size_t end = name.find('.', list.prefix.size());
        if (list.naming != naming || !name.starts_with(list.prefix) || end == std::string_view::npos) {
            continue;
        }
        const std::optional<int64_t> layer = parseSize(name.substr(list.prefix.size(), end - list.prefix.size()));
        std::string rest(name.substr(end + 1));
        constexpr std::string_view experts = "experts.";
        std::optional<int64_t> expert;
        if (size_t at = rest.find(experts); at != std::string::npos) {
            at += experts.size();
            const size_t length = rest.find('.', at) - at;
            expert = parseSize(std::string_view(rest).substr(at, length));
            if (expert) {
                rest.replace(at, length, 1, '#');
            }
        }
        if (const std::optional<TensorMatch> found = matchRow(rest, list.stack, naming); found && layer) {
            return TensorMatch{found->row, found->isBias, *layer, expert, list.prefix.size()};
        }
    }
    return matchRow(name, Stack::None, naming);
}

std::optional<TensorMatch> Family::match(std::string_view name, Naming naming) const {
    for (size_t start = 0; !rows.empty();) {
        if (std::optional<TensorMatch> found = matchWithinBase(name.substr(start), naming)) {
            found->layerNumberAt += start;
            return found;
        }
        const size_t dot = name.find('.', start);
        const std::string_view key = name.substr(start, dot - start);
        if (dot == std::string_view::npos || !(isWrapperKey(key) || key == base_ || key == "language_model")) {
            break;
        }
        start = dot + 1;
    }
    return std::nullopt;
}

std::string Family::moduleName(const TensorRow& row, int64_t layer, Naming naming) const {
    std::string name = naming != Naming::Transformers || row.part.block == Block::Head ? "" : base_ + ".";
    const auto list = std::ranges::find_if(
        stackNames_, [&](const StackName& each) { return each.stack == row.stack && each.naming == naming; });
    if (list != stackNames_.end()) {
        name += fmt::format("{}{}.", list->prefix, layer);
    }
    return name + nameIn(row, naming);
}

} // namespace ws
