#pragma once

#include <QStringList>

namespace ws::test {

/// Writes models of many kinds, sound and not, and a recipe and a text, into the working folder. Returns the models.
QStringList writeMonkeysModels();

} // namespace ws::test
