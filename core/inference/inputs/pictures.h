#pragma once

#include "base/job.h"
#include "inference/array.h"

#include <filesystem>

namespace ws {

/// The most that a picture may have, stored or resized. Pillow has about the same limit.
inline constexpr int64_t mostPixels = 180'000'000;

/// Decodes the files, several at once, and turns them as their EXIF data say. `use` gets each in order, as bytes:
/// 1 by 3 by height by width. A `Session` must have been started.
void forEachPicture(const Job& job, std::span<const std::filesystem::path> paths,
                    const std::function<void(size_t index, const Array& picture)>& use);

/// Numbered as in Pillow, and so in preprocessors' configs.
enum class Resampling : uint8_t { Lanczos = 1, Bilinear, Bicubic };

/// With antialiasing, and rounded to bytes again.
Array resizedPicture(const Array& picture, int64_t height, int64_t width, Resampling resampling);

struct Thumbnail {
    int height = 0;
    int width = 0;
    std::vector<uint8_t> pixels{}; ///< Rows of red, green and blue
};

/// It fits a square of this side.
Thumbnail thumbnailOf(const Job& job, const std::filesystem::path& path, int side);

} // namespace ws
