#include "support/registry.h"

#include <QTemporaryDir>
#include <QTest>

#include <filesystem>
#include <iostream>
#include <map>

namespace ws::test {
namespace {

std::map<std::string, TestFactory>& factories() {
    static std::map<std::string, TestFactory> bySource;
    return bySource;
}

} // namespace

bool registerTest(const char* source, TestFactory factory) {
    return factories().emplace(std::filesystem::path(source).stem(), factory).second;
}

int runNamedTest(int count, char** words) {
    const auto found = factories().find(count > 1 ? words[1] : "");
    if (found == factories().end()) {
        std::cerr << "The first argument is one of:\n";
        for (const auto& [name, factory] : factories()) {
            std::cerr << "  " << name << '\n';
        }
        return 2;
    }
    const QTemporaryDir state;
    qputenv("XDG_STATE_HOME", state.path().toUtf8());
    return QTest::qExec(found->second().get(), count - 1, words + 1);
}

} // namespace ws::test
