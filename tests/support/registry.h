#pragma once

// Test classes share one program, which takes the name of a source first: `core_tests test_edit [QT TEST OPTIONS]`.

#include <QObject>

#include <memory>

namespace ws::test {

using TestFactory = std::unique_ptr<QObject> (*)();

bool registerTest(const char* source, TestFactory factory);

/// Returns the exit status.
int runNamedTest(int count, char** words);

} // namespace ws::test

#define REGISTER_TEST(Class)                                                                                           \
    const bool isRegistered##Class =                                                                                   \
        ws::test::registerTest(__FILE__, []() -> std::unique_ptr<QObject> { return std::make_unique<Class>(); });
