#pragma once

#include "window/main_window.h"

#include <QDir>

#include <map>
#include <random>

class QAbstractItemView;
class QFileDialog;

namespace ws::test {

/// Does one random thing to the window at a time, of those that a person could, and waits for nothing.
class Monkey {
public:
    /// All that it types or chooses names a place within `home`, which must be the working folder.
    Monkey(MainWindow& window, const QString& home, QStringList models, unsigned seed);

    void act();
    /// One step towards a window without models or dialogs. False if it is there.
    bool tidyUp();

    /// From 0 to `limit` - 1.
    int below(qsizetype limit);
    const std::map<std::string, int>& counts() const { return counts_; }

private:
    template <typename Items>
    auto oneOf(const Items& items) {
        return items[below(std::ssize(items))];
    }

    void note(const char* kind, const QString& detail = {});
    void noteResults();
    void actOnModel();
    void seeExportThrough(const QWidget& dialog);
    void trigger(const QString& start);
    void answerPopup(QWidget& popup);
    void answerFileDialog(QFileDialog& dialog);
    void pokeWithin(QWidget& top);
    void poke(QWidget& widget);
    void pokeSurface(QWidget& surface, QWidget& takesKeys);
    void drag(QWidget& widget, QPoint from, QPoint to);
    void type(QWidget& box);
    QPoint pointIn(const QWidget& widget);

    MainWindow& window_;
    QDir home_;
    QStringList models_;
    std::mt19937 random_;
    std::map<std::string, int> counts_;
    int exportPatience_ = 0;
};

} // namespace ws::test
