#include "document/scanner.h"

namespace ws {

Scanner::Scanner(Workspace& workspace) : worker_(workspace, Priority::Background) {
    const auto report = [this] {
        if (scan_ && std::exchange(reported_, scan_->ended()) != reported_) {
            Q_EMIT progressed();
        }
    };
    reminder_.setInterval(200);
    connect(&reminder_, &QTimer::timeout, this, report);
    connect(&worker_, &Worker::busyChanged, this, [this, report] {
        if (worker_.isBusy()) {
            reminder_.start();
        } else {
            reminder_.stop();
            report();
        }
    });
}

void Scanner::setListing(const Listing& listing) {
    scan_ = listing.scan;
    reported_ = scan_->ended();
    start();
}

void Scanner::setStopped(bool stopped) {
    isStopped_ = stopped;
    start();
}

void Scanner::start() {
    if (isStopped_ || !scan_ || scan_->isDone()) {
        worker_.abandon();
        return;
    }
    worker_.run(
        [scan = scan_](Job& job) {
            scan->run(job);
            return true;
        },
        [](bool) {});
}

} // namespace ws
