#pragma once

#include <QPlainTextEdit>

#include <memory>

namespace ws {

/// Shows what spdlog's default logger is given, from any thread, for as long as it exists.
class LogPane : public QPlainTextEdit {
public:
    LogPane();
    ~LogPane() override;

private:
    class Sink;

    std::shared_ptr<Sink> sink_;
};

} // namespace ws
