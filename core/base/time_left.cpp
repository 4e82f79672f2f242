#include "base/time_left.h"

#include <fmt/format.h>

#include <cmath>
#include <utility>

namespace ws {

std::string TimeLeft::update(Job::Progress progress, Clock::time_point now) {
    if (std::exchange(lastFraction_, progress.fraction) > progress.fraction || progress.stage != first_.stage) {
        first_ = progress;
        start_ = now;
    }
    const double seconds = std::chrono::duration<double>(now - start_).count();
    if (seconds < 3 || progress.fraction <= first_.fraction) {
        return {};
    }
    const double left = seconds * (1 - progress.fraction) / (progress.fraction - first_.fraction);
    return left < 55     ? fmt::format("about {:.0f} s left", 5 * std::ceil(left / 5))
           : left < 5400 ? fmt::format("about {:.0f} min left", left / 60)
                         : fmt::format("about {:.1f} h left", left / 3600);
}

} // namespace ws
