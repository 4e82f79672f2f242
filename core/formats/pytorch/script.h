#pragma once

#include "formats/zip/archive.h"

#include <map>
#include <set>

namespace ws {

/// A TorchScript pickle does not say which attributes are parameters. Its classes' source does, and is read as text.
class ScriptClasses {
public:
    using Names = std::set<std::string, std::less<>>;

    /// `root` is the archive's one folder.
    ScriptClasses(const ZipArchive& archive, std::string root) : archive_(archive), root_(std::move(root)) {}

    /// Null unless `className`, such as "__torch__.models.Net", is a module of the archive.
    const Names* parametersOf(std::string_view className);

private:
    void readSource(const std::string& module);

    const ZipArchive& archive_;
    std::string root_;
    int64_t bytesRead_ = 0;
    std::set<std::string> modulesRead_;
    std::map<std::string, Names, std::less<>> parameters_;
};

} // namespace ws
