#include "export/refusals.h"

#include "base/text.h"

namespace ws {

std::string withoutPath(const std::string& message, const Model& model) {
    const std::string path = model.container.path.string() + ": ";
    return message.substr(message.starts_with(path) ? path.size() : 0);
}

void Refusals::add(std::string_view choice, const std::string& message, const Model& model) {
    choicesByReason_[withoutPath(message, model)].emplace_back(choice);
}

std::vector<std::string> Refusals::lines() const {
    std::vector<std::string> all;
    all.reserve(choicesByReason_.size());
    for (const auto& [reason, choices] : choicesByReason_) {
        all.push_back(fmt::format("Not {}: {}", listSome(choices), reason));
    }
    return all;
}

} // namespace ws
