#include "export/loading.h"

#include "export/target_writer.h"

namespace ws {

std::vector<LoadingLine> loadingLines(const ExportPlan& plan, const fs::path& output) {
    // A name that cannot be printed as it is would lead elsewhere.
    if (printable(output.string()) != output.string()) {
        return {};
    }
    return writerOf(plan.target).loadingLines(plan, output);
}

std::string quotedForPython(const fs::path& path) {
    return Json(asUtf8(path.string())).dump();
}

std::string quotedForShell(const fs::path& path) {
    std::string text = (path.string().starts_with('-') ? "./" : "") + path.string();
    const auto isPlain = [](unsigned char letter) {
        return std::isalnum(letter) != 0 || contains("/._-+", std::string(1, static_cast<char>(letter)));
    };
    if (std::ranges::all_of(text, isPlain)) {
        return text;
    }
    std::string quoted = "'";
    for (const char letter : text) {
        quoted += letter == '\'' ? R"('\'')" : std::string(1, letter);
    }
    return quoted + "'";
}

} // namespace ws
