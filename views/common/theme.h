#pragma once

#include <QColor>
#include <QObject>
#include <QPixmap>

namespace ws::theme {

struct Colours {
    QColor window, panel, raised, line, edge, muted, text, accent, selection;
    QColor error, errorGround, warning, warningGround, success, successGround;
};

const Colours& colours();
/// For lines and categories. They repeat after `seriesCount`.
QColor series(size_t index);
inline constexpr size_t seriesCount = 10;

/// Sets the style, the font and the palette that was last chosen.
void apply();
/// Gives a window the style sheet. With one on the application, Qt restyles a widget each time an ancestor joins a
/// layout, which took a third of the start.
void applyStyleSheet(QWidget& window);
bool isDark();
void setDark(bool dark);

class Notifier : public QObject {
    Q_OBJECT

Q_SIGNALS:
    void changed();
};
Notifier* notifier();

QPixmap logo(int size);

} // namespace ws::theme
