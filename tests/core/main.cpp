#include "support/registry.h"

#include <QCoreApplication>

int main(int count, char** words) {
    const QCoreApplication application(count, words);
    return ws::test::runNamedTest(count, words);
}
