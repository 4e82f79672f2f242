#pragma once

// The libraries that read tables and pictures are linked into the LibTorch module, so that they do not slow the start.

#include <cstdint>

extern "C" {

/// Returning false from a function abandons the work.
struct WsCellSink {
    void* context;
    bool (*cell)(void* context, const char* text, int64_t bytes);
    /// Also after an empty line.
    bool (*endRow)(void* context);
};

struct WsPictureSink {
    void* context;
    /// Room for rows of red, green and blue bytes. Null abandons the work.
    uint8_t* (*allocate)(void* context, int64_t height, int64_t width);
    int32_t orientation; ///< EXIF's, from 1 to 8
};

/// Any thread may call these.
struct WsInputApi {
    /// False if a quotation mark is out of place. With a `quote` of 0, they are characters like any other.
    bool (*readCells)(const char* text, int64_t bytes, char delimiter, char quote, const WsCellSink* sink);
    /// JPEG, PNG or WebP, by its content. Returns null, or a message that lives until the thread's next call.
    const char* (*decodePicture)(const uint8_t* file, int64_t bytes, WsPictureSink* sink);
};
}

namespace ws {

// Within the module.
bool readCells(const char* text, int64_t bytes, char delimiter, char quote, const WsCellSink* sink);
const char* decodePicture(const uint8_t* file, int64_t bytes, WsPictureSink* sink);

} // namespace ws
