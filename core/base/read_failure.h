#pragma once

#include "base/error.h"

namespace ws {

/// An I/O error, which does not mean that the file is damaged.
class ReadFailure : public Error {
public:
    ReadFailure(const std::filesystem::path& path, const std::string& cause)
        : Error(fmt::format("{}: reading failed ({}); check the disk and open it again.", path.string(), cause)),
          path_(path), cause_(cause) {}

    const std::filesystem::path& path() const { return path_; }
    const std::string& cause() const { return cause_; }

private:
    std::filesystem::path path_;
    std::string cause_;
};

} // namespace ws
