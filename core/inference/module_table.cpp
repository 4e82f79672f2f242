#include "inference/module_table.h"

#include "model/translation/tensor_table.h"

namespace ws {

ModuleTable::ModuleTable(const Model& model, Architecture architecture, Naming naming)
    : architecture_(std::move(architecture)), naming_(naming), key_(makeKey("modules", naming)) {
    const Family& family = architecture_.family();
    for (const TensorRow& row : family.rows) {
        uses_[&row] = useOfRow(family, row);
    }
    for (size_t position = 0; position < model.weights.size(); ++position) {
        const Weight& weight = model.weights[position];
        if (!weight.isDropped && weight.part.component == Component::Main && !isLeftOver(weight) &&
            !isRotaryTable(weight)) {
            add(weight, position);
        }
    }
}

void ModuleTable::add(const Weight& weight, size_t position) {
    const std::optional<TensorMatch> match = matchInLayer(architecture_, weight.name, naming_);
    if (!match || match->layer >= architecture_.depthOf(match->row->stack)) {
        refuse("nothing that is implemented uses its '{}'", weight.name);
    }
    const TensorRow& row = *match->row;
    // Published checkpoints keep the projections of layers that share a cache, and transformers passes them over.
    if (row.part.block == Block::Attention && !architecture_.hasRow(row, match->layer) &&
        architecture_.holds("shares_cache", match->layer)) {
        return;
    }
    const bool isBias = match->isBias || row.role == Role::Bias;
    const bool isTransposed = naming_ == Naming::Transformers && row.isTransposed && !isBias && !weight.packing;
    requireShape(weight, *match, isTransposed);
    Entry& entry = entries_[{row.stack == Stack::None ? outside : match->layer, uses_.at(&row), match->expert}];
    Module& module = entry.module;
    if (isBias ? module.bias : module.weight) {
        refuse("it has both '{}' and '{}'", entry.name, weight.name);
    }
    entry.name = weight.name;
    if (isBias) {
        module.bias = weight.values;
        module.biasPosition = position;
        entry.biasName = match->isBias ? weight.name : "";
    } else {
        const auto isPair = [](const JoinedAxes& axes) {
            return axes.front().size() == 2 && axes.front().back() == "2";
        };
        module = {weight.values,
                  module.bias,
                  position,
                  module.biasPosition,
                  row.part,
                  isTransposed,
                  std::ranges::any_of(row.dimensions, isPair)};
        module.givesSteps = row.part.slot == Slot::State && row.dimensions.size() == 2;
        entry.row = &row;
    }
    key_ = makeKey("tensor", key_, weight.name, weight.values->key(), isTransposed);
}

void ModuleTable::requireShape(const Weight& weight, const TensorMatch& match, bool isTransposed) const {
    const Shape& shape = weight.values->shape();
    // Working out a config for another format has checked the shapes, which are that format's own.
    const bool isChecked = naming_ != Naming::Transformers || match.row->dimensions.empty();
    const Shape described = isChecked ? shape : architecture_.shapeOf(match.dimensions(isTransposed), match.layer);
    const auto fits = [](int64_t length, int64_t wanted) { return length == wanted || wanted == 0; };
    if (!std::ranges::equal(shape, described, fits) || weight.values->elements() == 0 ||
        !isWideFloat(weight.values->dtype()) || weight.isNested()) {
        refuse("'{}' is {} of {} where its config calls for {} floats", weight.name, formatShape(shape),
               weight.typeName(), formatShape(described));
    }
}

const TensorRow* ModuleTable::rowFor(const std::string& use, int64_t layer) const {
    for (const auto& [row, own] : uses_) {
        if (own == use && (row->stack == Stack::None) == (layer == outside) &&
            architecture_.hasRow(*row, std::max<int64_t>(layer, 0))) {
            return row;
        }
    }
    return nullptr;
}

std::string ModuleTable::useOf(const std::string& rowName) const {
    // A layer's row wins over one outside the layers that has the same name.
    std::string found;
    for (const auto& [row, use] : uses_) {
        found = row->name == rowName && (found.empty() || row->stack != Stack::None) ? use : found;
    }
    return found;
}

bool ModuleTable::has(const std::string& use, int64_t layer, std::optional<int64_t> expert) const {
    const auto found = entries_.find({layer, use, expert});
    return found != entries_.end() && found->second.module;
}

Module ModuleTable::take(const std::string& use, int64_t layer, std::optional<int64_t> expert) {
    if (!has(use, layer, expert)) {
        const TensorRow* row = rowFor(use, layer);
        std::string name = row != nullptr ? architecture_.family().moduleName(*row, layer, naming_) : use;
        if (const size_t mark = name.find('#'); mark != std::string::npos) {
            name.replace(mark, 1, std::to_string(expert.value_or(0)));
        }
        refuse("it has no {}", name);
    }
    const Entry entry = std::move(entries_.extract({layer, use, expert}).mapped());
    if (naming_ == Naming::Transformers) {
        const bool wantsBias = !entry.row->bias.empty() && architecture_.holds(entry.row->bias);
        if (wantsBias && !entry.module.bias) {
            refuse("it has no {}.bias", moduleOf(entry.name));
        }
        if (!wantsBias && !entry.biasName.empty()) {
            refuse("nothing that is implemented uses its '{}'", entry.biasName);
        }
    }
    return taken_.emplace_back(entry.module);
}

void ModuleTable::requireAllTaken() const {
    if (!entries_.empty()) {
        refuse("nothing that is implemented uses its '{}'", entries_.begin()->second.name);
    }
}

} // namespace ws
