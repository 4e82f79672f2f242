#pragma once

#include <QColor>
#include <QPixmap>

class QApplication;

namespace ws::theme {

constexpr QColor window{0x12, 0x14, 0x19};
constexpr QColor panel{0x19, 0x1C, 0x23};
constexpr QColor raised{0x21, 0x25, 0x2E};
constexpr QColor line{0x2C, 0x31, 0x3C};
constexpr QColor edge{0x48, 0x4F, 0x5F};
constexpr QColor muted{0x98, 0xA1, 0xB3};
constexpr QColor text{0xE6, 0xE9, 0xEF};
constexpr QColor accent{0x6E, 0xA8, 0xFE};

void apply(QApplication& application);

QPixmap logo(int size);

} // namespace ws::theme
