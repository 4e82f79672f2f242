#pragma once

#include "common/worker.h"
#include "document/listing.h"

#include <QTimer>

namespace ws {

/// Runs the background scan of a listing, and signals periodically as results arrive.
class Scanner : public QObject {
    Q_OBJECT

public:
    explicit Scanner(Workspace& workspace);

    /// Starts to scan the listing, unless scanning was stopped.
    void setListing(const Listing& listing);
    void setStopped(bool stopped);
    bool isStopped() const { return isStopped_ && scan_ && !scan_->isDone(); }
    const Worker& worker() const { return worker_; }

Q_SIGNALS:
    void progressed();

private:
    void start();

    std::shared_ptr<ModelScan> scan_;
    size_t reported_ = 0;
    bool isStopped_ = false;
    QTimer reminder_;
    Worker worker_;
};

} // namespace ws
