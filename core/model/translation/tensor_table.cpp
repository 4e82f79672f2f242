#include "model/translation/tensor_table.h"

#include "architecture/config_values.h"
#include "formats/gguf/reader.h"
#include "model/translation/gguf_family.h"

namespace ws {
namespace {

const Json* rowOption(const Family& family, const TensorRow& row, const char* key) {
    const Json* entry = member(family.fact(row.stack == Stack::None ? "/tensors" : "/layer_tensors"), row.name.c_str());
    return entry != nullptr && entry->size() > 2 ? member((*entry)[2], key) : nullptr;
}

bool isOnlyInGguf(const TensorRow& row) {
    return row.name.starts_with("gguf:");
}

bool layerHas(const Architecture& architecture, const TensorRow& row, int64_t layer) {
    return architecture.hasRow(row, layer) && (row.stack != Stack::None || architecture.hasBlock(row.part.block, 0));
}

std::string tensorName(const Family& family, const TensorMatch& match, Naming naming) {
    std::string name = family.moduleName(*match.row, match.layer, naming);
    if (naming == Naming::Transformers && isTrue(&family.fact("/gguf/pools"))) {
        // Its class is the base model itself.
        name.erase(0, name.find('.') + 1);
    }
    if (const size_t mark = name.find('#'); mark != std::string::npos) {
        name.replace(mark, 1, std::to_string(match.expert.value_or(0)));
    }
    return isTrue(rowOption(family, *match.row, "bare")) ? name : name + (match.isBias ? ".bias" : ".weight");
}

/// Also gives the form the shape in which its places lie side by side.
void findPlaces(const Architecture& architecture, const TensorMatch& match, TensorForm& form) {
    const TensorRow& row = *match.row;
    const auto place = [&](std::string use) {
        return TensorPlace{row.stack == Stack::None ? -1 : match.layer, std::move(use),
                           match.isBias || row.role == Role::Bias};
    };
    const std::string use = useOfRow(architecture.family(), row);
    if (use == "experts.gate_up") {
        const int64_t width = architecture.size("expert_mlp", match.layer);
        form.places = {{place("experts.gate"), width}, {place("experts.up"), width}};
        form.isInterleaved = row.dimensions[1].front().back() == "2";
    } else if (use == "attention.key_value") {
        const int64_t key = architecture.size("plain_size", match.layer);
        const int64_t value = architecture.size("value_size", match.layer);
        form.places = {{place("attention.key_up"), key}, {place("attention.value_up"), value}};
        form.plainShape = {architecture.size("heads", match.layer), key + value, form.plainShape.back()};
    } else {
        form.places = {{place(use), 0}};
    }
}

TensorForm formOf(const Architecture& architecture, const TensorMatch& match, Naming naming) {
    const TensorRow& row = *match.row;
    TensorForm form;
    form.row = &row;
    form.name = tensorName(architecture.family(), match, naming);
    form.expert = match.expert;
    form.shape = architecture.shapeOf(match.dimensions(false), match.layer);
    if (contains(row.name, "#") && naming == Naming::Gguf) {
        form.shape.insert(form.shape.begin(), architecture.size("experts", match.layer));
    }
    form.plainShape = form.shape;
    findPlaces(architecture, match, form);
    form.isTransposed = row.isTransposed && !match.isBias && (naming == Naming::Transformers || isOnlyInGguf(row));
    if (form.isTransposed) {
        std::swap(form.shape.end()[-2], form.shape.back());
    }
    if (const Json* own = rowOption(architecture.family(), row, "gguf_shape");
        own != nullptr && naming == Naming::Gguf && !match.isBias) {
        form.shape.clear();
        for (const std::string& length : split(asText(own), ',')) {
            form.shape.push_back(architecture.size(length, match.layer));
        }
    }
    return form;
}

void requireFit(const Weight& weight, const TensorForm& form, Naming naming) {
    Shape actual = weight.values->shape();
    Shape wanted = form.shape;
    if (naming == Naming::Gguf) {
        // Writers differ in the dimensions of length 1.
        std::erase(actual, 1);
        std::erase(wanted, 1);
    }
    if (actual != wanted || weight.values->elements() == 0 || !isFloat(weight.values->dtype()) || weight.packing ||
        weight.isNested()) {
        refuse("'{}' is {} of {} where its {} for {} floats", weight.name, formatShape(weight.values->shape()),
               weight.typeName(), naming == Naming::Transformers ? "config calls" : "settings call",
               formatShape(form.shape));
    }
}

void requireSoundSizes(const Model& model, const Architecture& architecture) {
    constexpr int64_t largestHead = 8192;
    positiveSize(architecture, "hidden");
    positiveNumber(architecture, "norm_epsilon");
    const bool headsFit = architecture.value("heads").is_null() ||
                          (positiveSize(architecture, "heads") % positiveSize(architecture, "kv_heads") == 0 &&
                           positiveSize(architecture, "head_size") <= largestHead);
    if (positiveSize(architecture, "layers") > std::ssize(model.weights) || !headsFit) {
        refuse("its sizes are missing or do not fit together");
    }
}

/// Adds a model's weights to what is found, one by one.
class TensorFinder {
public:
    TensorFinder(const Model& model, const Architecture& architecture, Naming naming)
        : model_(model), architecture_(architecture), naming_(naming), allowed_(requiredPlaces(architecture)),
          firstDraftLayer_(firstGgufDraftLayer(model.container)), depth_(architecture.size("layers")),
          experts_(architecture.size("experts")),
          headGlobs_(naming == Naming::Transformers ? architecture.family().fact("/encoder/unused") : Json()) {
        allowed_.insert(headPlace);
    }

    void add(size_t position, FoundTensors& found) {
        const Weight& weight = model_.weights[position];
        const std::optional<TensorMatch> match = matchInLayer(architecture_, weight.name, naming_);
        if (isUnused(weight, match)) {
            found.unused.push_back(position);
            return;
        }
        if (!match || match->layer >= depth_ || match->expert.value_or(-1) >= experts_) {
            refuseAsPlaceless(weight);
        }
        // One form serves all of a layer's experts.
        std::shared_ptr<const TensorForm>& form = forms_[{match->row, match->layer, match->isBias}];
        if (!form) {
            form = std::make_shared<const TensorForm>(formOf(architecture_, *match, naming_));
            if (!layerHas(architecture_, *match->row, match->layer) || !allowed_.contains(form->places.front().first)) {
                refuseAsPlaceless(weight);
            }
        }
        requireFit(weight, *form, naming_);
        for (const auto& entry : form->places) {
            std::map<int64_t, PlaceHolder>& holders = found.holders[entry.first];
            const bool isNew = holders.try_emplace(match->expert.value_or(-1), PlaceHolder{position, form}).second;
            if (!isNew || (holders.size() > 1 && holders.contains(-1))) {
                refuse("it has '{}' beside another tensor for the same weights", weight.name);
            }
        }
    }

private:
    bool isUnused(const Weight& weight, const std::optional<TensorMatch>& match) const {
        if (isLeftOver(weight) || isRotaryTable(weight) ||
            (naming_ == Naming::Transformers ? weight.part.component != Component::Main
                                             : ggufLayerOf(weight.name) >= firstDraftLayer_)) {
            return true;
        }
        for (const Json& glob : headGlobs_) {
            if (matchesGlob(asText(&glob), weight.name) || matchesGlob("*." + asText(&glob), weight.name)) {
                return true;
            }
        }
        // Published checkpoints keep the projections of layers that share a cache.
        return match && match->row->part.block == Block::Attention && match->layer < depth_ &&
               architecture_.holds("shares_cache", match->layer) && !architecture_.hasRow(*match->row, match->layer);
    }

    [[noreturn]] void refuseAsPlaceless(const Weight& weight) const {
        refuse("{} has no place for '{}'",
               naming_ == Naming::Transformers ? "llama.cpp" : "transformers' " + architecture_.family().className,
               weight.name);
    }

    const Model& model_;
    const Architecture& architecture_;
    Naming naming_;
    std::set<TensorPlace> allowed_;
    int64_t firstDraftLayer_;
    int64_t depth_;
    int64_t experts_;
    Json headGlobs_; ///< Of an encoder's heads, which its embeddings do not go through
    std::map<std::tuple<const TensorRow*, int64_t, bool>, std::shared_ptr<const TensorForm>> forms_;
};

/// Where several rows hold the same places, the first is written.
std::vector<const TensorRow*> rowsInOrder(const Family& family, Naming naming) {
    std::vector<const TensorRow*> rows;
    for (const TensorRow& row : family.rows) {
        if (naming == Naming::Transformers ? !isOnlyInGguf(row)
                                           : !(naming == Naming::Gguf ? row.gguf : row.meta).empty()) {
            rows.push_back(&row);
        }
    }
    if (const Json& saved = family.fact("/llama_cpp/folder_rows"); naming == Naming::Transformers) {
        std::ranges::stable_partition(rows, [&](const TensorRow* row) {
            return std::find(saved.begin(), saved.end(), row->name) != saved.end();
        });
    }
    return rows;
}

/// Adds the tensors of one row in one layer, if all that they hold is still wanted.
void takeForms(const Architecture& architecture, TensorMatch match, Naming naming, std::set<TensorPlace>& wanted,
               std::vector<TensorForm>& forms) {
    TensorForm form = formOf(architecture, match, naming);
    if (!std::ranges::all_of(form.places, [&](const auto& entry) { return wanted.contains(entry.first); })) {
        return;
    }
    for (const auto& entry : form.places) {
        wanted.erase(entry.first);
    }
    if (naming == Naming::Gguf || !contains(match.row->name, "#")) {
        forms.push_back(std::move(form));
        return;
    }
    // A config may state any number, and only a model that has its tensors is written.
    constexpr int64_t mostExperts = 65'536;
    const int64_t experts = std::min(architecture.size("experts", match.layer), mostExperts);
    for (int64_t expert = 0; expert < experts; ++expert) {
        form.expert = match.expert = expert;
        form.name = tensorName(architecture.family(), match, naming);
        forms.push_back(form);
    }
}

} // namespace

std::set<TensorPlace> FoundTensors::places() const {
    std::set<TensorPlace> all;
    for (const auto& entry : holders) {
        all.insert(entry.first);
    }
    return all;
}

FoundTensors findTensors(const Model& model, const Architecture& architecture, Naming naming) {
    requireSoundSizes(model, architecture);
    TensorFinder finder(model, architecture, naming);
    FoundTensors found;
    for (size_t position = 0; position < model.weights.size(); ++position) {
        if (!model.weights[position].isDropped) {
            finder.add(position, found);
        }
    }
    return found;
}

std::set<TensorPlace> requiredPlaces(const Architecture& architecture) {
    std::set<TensorPlace> places;
    for (const TensorRow* row : rowsInOrder(architecture.family(), Naming::Transformers)) {
        for (int64_t layer = 0, depth = architecture.depthOf(row->stack); layer < depth; ++layer) {
            if (row->part.block == Block::Head || !layerHas(architecture, *row, layer)) {
                continue;
            }
            TensorForm form;
            form.plainShape = {0};
            findPlaces(architecture, {row, false, layer}, form);
            for (const auto& [place, length] : form.places) {
                places.insert(place);
                if (!row->bias.empty() && architecture.holds(row->bias, layer)) {
                    places.insert({place.layer, place.use, true});
                }
            }
        }
    }
    return places;
}

void requirePlaces(const FoundTensors& found, const std::set<TensorPlace>& places, const Architecture& architecture,
                   Naming naming) {
    std::set<TensorPlace> missing;
    for (const TensorPlace& place : places) {
        const auto entry = found.holders.find(place);
        if (entry == found.holders.end()) {
            // Those of one layer are enough to name a tensor.
            if (missing.empty() || missing.begin()->layer == place.layer) {
                missing.insert(place);
            }
        } else if (const auto& holders = entry->second;
                   !holders.contains(-1) && std::ssize(holders) != architecture.size("experts", place.layer)) {
            int64_t expert = 0;
            while (holders.contains(expert)) {
                ++expert;
            }
            const TensorMatch match{holders.begin()->second.form->row, place.isBias, place.layer, expert};
            refuse("it has no {}", tensorName(architecture.family(), match, naming));
        }
    }
    if (!missing.empty()) {
        const std::vector<TensorForm> forms = formsOf(architecture, naming, missing);
        refuse("it has no {}", forms.empty() ? missing.begin()->use : forms.front().name);
    }
}

std::vector<TensorForm> formsOf(const Architecture& architecture, Naming naming, std::set<TensorPlace> places) {
    std::vector<TensorForm> forms;
    for (const TensorRow* row : rowsInOrder(architecture.family(), naming)) {
        // A GGUF keeps the biases of experts beside their weights, where transformers has rows for them.
        const bool mayHaveBias = !row->bias.empty() || (naming == Naming::Gguf && contains(row->name, "#"));
        for (int64_t layer = 0, depth = architecture.depthOf(row->stack); layer < depth; ++layer) {
            if (!layerHas(architecture, *row, layer)) {
                continue;
            }
            takeForms(architecture, {row, false, layer}, naming, places, forms);
            if (mayHaveBias) {
                takeForms(architecture, {row, true, layer}, naming, places, forms);
            }
        }
    }
    return forms;
}

std::string useOfRow(const Family& family, const TensorRow& row) {
    for (const auto& [use, name] : family.fact("/uses").items()) {
        if (name == row.name) {
            return use;
        }
    }
    return row.part.block == Block::None ? row.name : nameOfPart(row.part);
}

std::optional<TensorMatch> matchInLayer(const Architecture& architecture, const std::string& name, Naming naming) {
    // Old files call a norm's parameters gamma and beta.
    const bool isOld = name.ends_with("LayerNorm.gamma") || name.ends_with("LayerNorm.beta");
    std::optional<TensorMatch> match = architecture.family().match(
        isOld ? siblingOf(name, name.ends_with("gamma") ? "weight" : "bias") : name, naming);
    if (!match || naming != Naming::Gguf || match->layer >= architecture.depthOf(match->row->stack) ||
        architecture.hasRow(*match->row, match->layer)) {
        return match;
    }
    for (const TensorRow& row : architecture.family().rows) {
        if (row.gguf == match->row->gguf && architecture.hasRow(row, match->layer)) {
            match->row = &row;
        }
    }
    return match;
}

bool isLeftOver(const Weight& weight) {
    return weight.name.ends_with("rotary_emb.inv_freq") || weight.name.ends_with(".attn.bias") ||
           weight.name.ends_with(".attn.masked_bias") ||
           isOneOf(lastPart(weight.name), {"position_ids", "token_type_ids"}) || weight.role == Role::Optimizer ||
           weight.role == Role::Ema || (weight.role == Role::Buffer && isQuantizationSideData(weight.name));
}

bool isRotaryTable(const Weight& weight) {
    return isOneOf(weight.name, {"rope_freqs.weight", "rope_factors_long.weight", "rope_factors_short.weight"}) ||
           weight.name.ends_with("rope.freqs");
}

std::string transformersNameOf(std::string_view type, const std::string& name, Naming naming) {
    const Family& whole = familyOf(type);
    const Family& family = whole.hasLanguageModel() ? familyOf(asText(&whole.fact("/language_model"))) : whole;
    const std::optional<TensorMatch> match = family.match(name, naming);
    if (!match || !isTrue(&family.fact("/gguf/translated")) || contains(match->row->name, "#") ||
        isOnlyInGguf(*match->row)) {
        return {};
    }
    return tensorName(family, *match, Naming::Transformers);
}

} // namespace ws
