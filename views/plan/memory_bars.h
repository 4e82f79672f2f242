#pragma once

#include "memory/memory_plan.h"

#include <QWidget>

namespace ws {

/// The colour of a row of `memoryParts`.
QColor memoryColour(size_t part);

/// Stacked bars of memory, each under its title and against its capacity.
class MemoryBars : public QWidget {
public:
    enum class Tone : uint8_t { Plain, Good, Doubtful, Bad };

    struct Bar {
        QString title;
        QString detail;
        QString verdict;
        Tone tone;
        MemoryUse use;
        int64_t capacity;
    };

    MemoryBars(const char* name, const QString& accessibleName);

    void setBars(std::vector<Bar> bars);
    const std::vector<Bar>& bars() const { return bars_; }

protected:
    void paintEvent(QPaintEvent* event) override;

private:
    std::vector<Bar> bars_;
};

/// The colour swatch of a row of `memoryParts`, for a legend.
class MemorySwatch : public QWidget {
public:
    explicit MemorySwatch(size_t part);

protected:
    void paintEvent(QPaintEvent* event) override;

private:
    size_t part_;
};

} // namespace ws
