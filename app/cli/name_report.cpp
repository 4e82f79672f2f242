#include "name_report.h"

namespace ws::cli {
namespace {

std::string line(std::string_view label, const std::vector<std::string>& names) {
    return names.empty()
               ? ""
               : fmt::format("{} {}: {}\n", label, countOf(std::ssize(names), "tensor"), printable(listSome(names)));
}

} // namespace

std::vector<std::string> droppedNames(const EditedModel& edited) {
    std::vector<std::string> names;
    names.reserve(edited.names.dropped.size());
    for (const size_t index : edited.names.dropped) {
        names.push_back(edited.model.weights[index].name);
    }
    return names;
}

Json renamedJson(const EditedModel& edited) {
    Json renamed = Json::array();
    for (const auto& [index, former] : edited.names.formerNames) {
        renamed.push_back({{"from", former}, {"to", edited.model.weights[index].name}});
    }
    return renamed;
}

std::string nameChangesText(const EditedModel& edited) {
    std::vector<std::string> renamed;
    renamed.reserve(edited.names.formerNames.size());
    for (const auto& [index, former] : edited.names.formerNames) {
        renamed.push_back(fmt::format("{} to {}", former, edited.model.weights[index].name));
    }
    return line("Dropped", droppedNames(edited)) + line("Renamed", renamed);
}

} // namespace ws::cli
