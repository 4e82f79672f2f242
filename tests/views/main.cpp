#include "support/registry.h"

#include <QApplication>

int main(int count, char** words) {
    const QApplication application(count, words);
    QApplication::setAttribute(Qt::AA_Use96Dpi);
    return ws::test::runNamedTest(count, words);
}
