#pragma once

#include <cstddef>
#include <cstdint>

namespace ws {

/// Uninitialised working memory for one chunk, reused within a thread so that a scan does not fault in
/// fresh pages for every chunk. It lives on the stack of the thread that made it.
class Scratch {
public:
    explicit Scratch(int64_t bytes);
    ~Scratch();
    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;

    template <typename Element = std::byte>
    Element* data() const {
        return reinterpret_cast<Element*>(data_);
    }

private:
    std::byte* data_;
};

} // namespace ws
