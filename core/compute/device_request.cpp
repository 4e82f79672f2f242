#include "compute/device_request.h"

#include "base/error.h"
#include "base/system.h"
#include "base/text.h"

#include <charconv>

namespace ws {

DeviceRequest DeviceRequest::parse(std::string_view text) {
    const std::string name = lowerCase(text);
    if (name == "auto" || name == "cpu" || name == "cuda") {
        return {name == "auto" ? Kind::Auto : name == "cpu" ? Kind::Cpu : Kind::Cuda};
    }
    if (constexpr std::string_view prefix = "cuda:"; name.starts_with(prefix)) {
        int index = 0;
        const auto [end, error] = std::from_chars(name.data() + prefix.size(), name.data() + name.size(), index);
        if (error == std::errc() && index >= 0 && end == name.data() + name.size()) {
            return {Kind::Cuda, index};
        }
    }
    fail<UsageError>("'{}' is not a device; use auto, cpu, cuda or cuda:N.", text);
}

std::string DeviceRequest::text() const {
    return kind == Kind::Cuda ? fmt::format("cuda:{}", index) : kind == Kind::Cpu ? "cpu" : "auto";
}

bool isWorthStartingGpu(double cpuSeconds, double startSeconds) {
    const std::string stated = environmentVariable("WEIGHTSCOPE_GPU_START_SECONDS");
    const char* end = stated.data() + stated.size();
    if (!stated.empty() && std::from_chars(stated.data(), end, startSeconds).ptr != end) {
        fail<UsageError>("WEIGHTSCOPE_GPU_START_SECONDS is '{}'; set it to a number, or unset it.", stated);
    }
    return cpuSeconds > startSeconds;
}

std::string gpuUnavailableText(const Problem& problem) {
    return fmt::format("The GPU is unavailable and the CPU is used, because {}; {}.", problem.message, problem.fix);
}

} // namespace ws
