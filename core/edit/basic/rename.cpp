#include "edit/fields.h"
#include "edit/steps.h"

namespace ws {
namespace {

/// Empty for a name without the prefix. One that ends in a letter or digit must end a part of the name, so that
/// "layers.1" leaves "layers.10" alone.
std::optional<std::string> renamed(const RenameStep& step, const std::string& name) {
    if (!name.starts_with(step.from)) {
        return std::nullopt;
    }
    const std::string rest = name.substr(step.from.size());
    const bool endsInWord = !step.from.empty() && std::isalnum(static_cast<unsigned char>(step.from.back())) != 0;
    if (!endsInWord || rest.empty()) {
        return step.to + rest;
    }
    if (rest.front() != '.') {
        return std::nullopt;
    }
    return step.to.empty() ? rest.substr(1) : step.to + rest;
}

/// A folder loses a wrapper's prefix before any step. Stripping it again could take the model's own "model." too.
bool wasDoneForTarget(const RenameStep& step, const Draft& draft) {
    return step.to.empty() && draft.names.formerNames.empty() &&
           std::ranges::any_of(draft.model.weights, [&](const Weight& weight) {
               return weight.id != weight.name && renamed(step, weight.id) == weight.name;
           });
}

void requireUsableName(const Model& model, const Weight& weight, const std::string& name) {
    if (name.empty() || name == "__metadata__") {
        failAt(model.container.path, "'{}' cannot be named '{}'; choose another name.", weight.name, name);
    }
    if (weight.packing && lastPart(name) != lastPart(weight.name)) {
        failAt(model.container.path,
               "'{}' is packed, and as '{}' nothing could decode it; rename its module, or cast it first.", weight.name,
               name);
    }
}

/// The parts of a packed weight take names too.
void requireDistinctNames(const Model& model) {
    std::map<std::string, const Weight*> holders;
    for (const Weight& weight : model.weights) {
        std::vector<std::string> names{weight.name};
        for (TensorEntry& entry : weight.writtenEntries()) {
            names.push_back(std::move(entry.name));
        }
        for (const std::string& name : names) {
            if (!weight.isDropped && holders.emplace(name, &weight).first->second != &weight) {
                failAt(model.container.path,
                       "'{}' and '{}' would both be named '{}'; drop or rename one of them first.",
                       holders.at(name)->id, weight.id, name);
            }
        }
    }
}

} // namespace

std::string RenameStep::summary() const {
    if (from.empty()) {
        return to.empty() ? "Rename tensors" : fmt::format("Put '{}' before the names", to);
    }
    return to.empty() ? fmt::format("Strip '{}'", from) : fmt::format("Rename '{}' to '{}'", from, to);
}

void RenameStep::validate() const {
    if (from.empty() && to.empty()) {
        fail<UsageError>("Give the prefix to replace or strip, such as 'module.'.");
    }
    if (!isValidUtf8(from) || !isValidUtf8(to)) {
        fail<UsageError>("A tensor's name must be UTF-8 text; write the prefix again.");
    }
}

void RenameStep::write(Json& object) const {
    object["from"] = from;
    object["to"] = to;
}

void RenameStep::read(Fields& fields) {
    from = fields.text("from").value_or("");
    to = fields.text("to").value_or("");
}

void RenameStep::describe(Draft& draft) const {
    Model& model = draft.model;
    if (wasDoneForTarget(*this, draft)) {
        return;
    }
    bool anyMatched = false;
    for (size_t index = 0; index < model.weights.size(); ++index) {
        const Weight& weight = model.weights[index];
        if (std::optional<std::string> name = weight.isDropped ? std::nullopt : renamed(*this, weight.name)) {
            requireUsableName(model, weight, *name);
            draft.names.rename(model, index, std::move(*name));
            anyMatched = true;
        }
    }
    if (!anyMatched) {
        failAt(model.container.path, "no tensor's name starts with '{}'; check it against the tensors' names.", from);
    }
    requireDistinctNames(model);
    draft.fitsConfig = false;
    if (model.hasConfig() || model.isAdapter) {
        draft.warnings.emplace_back("Loaders find weights by name, and renaming leaves the config as it is; check "
                                    "that the export loads.");
    }
}

} // namespace ws
