#pragma once

namespace ws {

/// Whether this is one of a scheduler's threads, on which `forEach` takes its items one after another.
bool isWorkerThread();

} // namespace ws
