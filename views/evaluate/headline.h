#pragma once

#include <QString>

class QLabel;
class QWidget;

namespace ws {

/// A large figure between its caption and a detail. Its layout's widget owns the parts.
struct Headline {
    QWidget* box;
    QLabel* caption;
    QLabel* value;
    QLabel* detail;

    Headline(const char* name, const QString& title, const QString& explanation);

    void set(const std::string& figure, const std::string& note) const;
};

/// A card with the figures side by side.
QWidget* makeHeadlineRow(std::initializer_list<Headline> headlines);

} // namespace ws
