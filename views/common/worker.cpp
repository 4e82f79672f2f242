#include "common/worker.h"

#include "base/text.h"
#include "formats/stores/stores.h"

namespace ws {

void Worker::abandon() {
    lane_.cancel();
    ended_ = newest_;
    oldestWanted_ = newest_ + 1;
    Q_EMIT busyChanged();
}

void Worker::submit(std::function<Delivery(Job&)> work, Running running) {
    const uint64_t generation = ++newest_;
    oldestWanted_ = running == Running::Cancel ? generation : oldestWanted_;
    lane_.submit(
        [this, generation, work = std::move(work)](Job& job) {
            Delivery delivery;
            try {
                job.throwIfCancelled();
                delivery = work(job);
            } catch (const Cancelled&) {
                delivery = [this] { Q_EMIT cancelled(); };
            } catch (const std::exception& error) {
                delivery = [this, message = QString::fromStdString(printable(withHubName(describe(error)))),
                            exists = dynamic_cast<const OutputExists*>(&error) != nullptr] {
                    Q_EMIT failed(message, exists);
                };
            }
            QMetaObject::invokeMethod(
                this, [this, generation, delivery] { deliver(generation, delivery); }, Qt::QueuedConnection);
        },
        running);
    Q_EMIT busyChanged();
}

void Worker::deliver(uint64_t generation, const Delivery& delivery) {
    if (generation >= oldestWanted_) {
        ended_ = generation;
        delivery();
        Q_EMIT busyChanged();
    }
}

} // namespace ws
