#pragma once

#include <simdjson.h>

#include <filesystem>

namespace ws {

/// A JSON object for reading only, parsed several times faster than `Json`: for headers and indexes that list a
/// hundred thousand tensors. It accepts and refuses what `parseJsonObject` does.
class FastJson {
public:
    FastJson(std::string text, const std::filesystem::path& path, std::string_view what = "the file");

    simdjson::dom::object root() const { return root_; }

private:
    simdjson::dom::document document_;
    simdjson::dom::object root_;
};

} // namespace ws
