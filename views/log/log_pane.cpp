#include "log/log_pane.h"

#include "common/widgets.h"

#include "formats/stores/stores.h"

#include <spdlog/sinks/base_sink.h>
#include <spdlog/spdlog.h>

#include <QTime>

namespace ws {

class LogPane::Sink final : public spdlog::sinks::base_sink<std::mutex> {
public:
    explicit Sink(LogPane* pane) : pane_(pane) {}

    void detach() {
        const std::lock_guard lock(mutex_);
        pane_ = nullptr;
    }

protected:
    void sink_it_(const spdlog::details::log_msg& message) override {
        if (pane_ == nullptr) {
            return;
        }
        const char* label = message.level >= spdlog::level::err    ? "Error: "
                            : message.level == spdlog::level::warn ? "Warning: "
                                                                   : "";
        const QString line = QTime::currentTime().toString("HH:mm:ss   ") + label +
                             shown(withHubName({message.payload.data(), message.payload.size()}));
        QMetaObject::invokeMethod(pane_, [pane = pane_, line] { pane->appendPlainText(line); }, Qt::QueuedConnection);
    }

    void flush_() override {}

private:
    LogPane* pane_;
};

LogPane::LogPane() : sink_(std::make_shared<Sink>(this)) {
    constexpr int mostLines = 5000;
    setObjectName("log");
    setAccessibleName("Log");
    setReadOnly(true);
    setTabChangesFocus(true);
    setMaximumBlockCount(mostLines);
    document()->setDocumentMargin(10);
    spdlog::set_default_logger(std::make_shared<spdlog::logger>("", sink_));
}

LogPane::~LogPane() {
    sink_->detach();
}

} // namespace ws
