#include "formats/pytorch/script.h"

#include "base/limits.h"
#include "base/text.h"

namespace ws {

const ScriptClasses::Names* ScriptClasses::parametersOf(std::string_view className) {
    if (!className.starts_with("__torch__.")) {
        return nullptr;
    }
    const std::string module(className.substr(0, className.rfind('.')));
    if (modulesRead_.insert(module).second) {
        readSource(module);
    }
    const auto found = parameters_.find(className);
    return found == parameters_.end() ? nullptr : &found->second;
}

void ScriptClasses::readSource(const std::string& module) {
    const ZipArchive::Entry* entry = archive_.find(fmt::format("{}code/{}.py", root_, join(split(module, '.'), "/")));
    if (entry == nullptr) {
        return;
    }
    bytesRead_ = checkedAdd(bytesRead_, entry->bytes);
    if (bytesRead_ > limits::scriptBytes) {
        failAt(archive_.path(), "its TorchScript passes the limit of {}; save the state dict alone.",
               formatBytes(limits::scriptBytes));
    }
    const std::string source = "\n" + archive_.read(*entry, entry->bytes);
    constexpr std::string_view classMark = "\nclass ";
    constexpr std::string_view listMark = "\n  __parameters__ = [";
    for (size_t at = source.find(classMark); at != std::string::npos;) {
        const size_t start = at + classMark.size();
        at = source.find(classMark, start);
        const std::string_view body = std::string_view(source).substr(start, at - start);
        const size_t list = body.find(listMark);
        if (list == std::string_view::npos) {
            continue;
        }
        Names& names = parameters_[fmt::format("{}.{}", module, body.substr(0, body.find_first_of("(:")))];
        std::string_view line = body.substr(list + listMark.size());
        line = line.substr(0, line.find('\n'));
        for (size_t open = line.find('"'); open != std::string_view::npos; open = line.find('"')) {
            const size_t close = std::min(line.find('"', open + 1), line.size() - 1);
            names.emplace(line.substr(open + 1, close - open - 1));
            line.remove_prefix(close + 1);
        }
    }
}

} // namespace ws
