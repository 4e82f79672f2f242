#pragma once

namespace ws {

/// From now on, large blocks go back to the system when they are freed. In the heap they leave holes, and it grows with
/// the length of a job.
void keepLargeBlocksOffHeap();

} // namespace ws
