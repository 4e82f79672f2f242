#pragma once

#include "base/error.h"

namespace ws {

/// An I/O error, which does not mean that the file is damaged.
class ReadFailure : public Error {
public:
    ReadFailure(const std::filesystem::path& path, const std::string& cause,
                std::string_view advice = "check the disk and open it again")
        : Error(fmt::format("{}: reading failed ({}); {}.", path.string(), cause, advice)), path_(path), cause_(cause) {
    }

    const std::filesystem::path& path() const { return path_; }
    const std::string& cause() const { return cause_; }

private:
    std::filesystem::path path_;
    std::string cause_;
};

/// It would strike every other file of the model too, so it is never noted as damage to one.
class NetworkFailure : public ReadFailure {
public:
    using ReadFailure::ReadFailure;
};

} // namespace ws
