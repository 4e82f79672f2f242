#include "progress.h"

#include "base/error.h"
#include "base/system.h"
#include "base/time_left.h"

#include <cstdio>
#include <utility>

namespace ws::cli {
namespace {

std::mutex terminal;
bool isDrawn = false;

void draw(Job::Progress progress, const std::string& timeLeft) {
    constexpr size_t width = 30;
    const auto filled = static_cast<size_t>(progress.fraction * width);
    // A stage that is over would otherwise stand at 100% while its result is printed.
    if (progress.fraction > 0 && progress.fraction < 1) {
        const std::string line =
            fmt::format("\r\x1b[K{} [{:<{}}] {:3.0f}%{}{}", progress.stage, std::string(filled, '='), width,
                        100 * progress.fraction, timeLeft.empty() ? "" : "  ", timeLeft);
        std::fputs(line.c_str(), stderr);
        isDrawn = true;
    }
}

} // namespace

ProgressBar::ProgressBar(const Job& job) {
    if (!errorsGoToTerminal()) {
        return;
    }
    painter_ = std::jthread([&job](const std::stop_token& stop) {
        std::condition_variable_any never;
        TimeLeft timeLeft;
        std::unique_lock lock(terminal);
        while (!never.wait_for(lock, stop, std::chrono::milliseconds(100), [&] { return stop.stop_requested(); })) {
            const Job::Progress progress = job.progress();
            draw(progress, timeLeft.update(progress));
        }
    });
}

ProgressBar::~ProgressBar() {
    painter_ = {};
    stepAside().unlock();
}

std::unique_lock<std::mutex> ProgressBar::stepAside() {
    std::unique_lock lock(terminal);
    if (std::exchange(isDrawn, false)) {
        std::fputs("\r\x1b[K", stderr);
    }
    return lock;
}

} // namespace ws::cli
