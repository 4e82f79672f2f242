// Gives the pixels that Pillow's convert("RGB") does: transparency is dropped, and colour profiles are ignored.

#include "inference/engine/input_api.h"

#include <cstdio>
#include <cstring>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include <jpeglib.h>
// After jpeglib.h, which it depends on.
#include <jerror.h>
#include <libexif/exif-data.h>
#include <png.h>
#include <webp/decode.h>
#include <webp/demux.h>

namespace ws {
namespace {

using Bytes = std::span<const uint8_t>;

std::string_view textOf(Bytes bytes) {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

uint8_t* roomFor(WsPictureSink& sink, int64_t height, int64_t width) {
    uint8_t* pixels = sink.allocate(sink.context, height, width);
    if (pixels == nullptr) {
        throw std::runtime_error("there is no room for it");
    }
    return pixels;
}

constexpr std::string_view exifMark{"Exif\0\0", 6};

int32_t orientationIn(Bytes exif) {
    std::string marked(textOf(exif).starts_with(exifMark) ? "" : exifMark);
    marked += textOf(exif);
    const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
        exif_data_new_from_data(reinterpret_cast<const uint8_t*>(marked.data()), static_cast<unsigned>(marked.size())),
        exif_data_unref);
    const ExifEntry* entry = data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
    if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) {
        return 1;
    }
    return exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
}

[[noreturn]] void throwJpegError(j_common_ptr decoder) {
    std::string message(JMSG_LENGTH_MAX, '\0');
    decoder->err->format_message(decoder, message.data());
    throw std::runtime_error(message.c_str());
}

void decodeJpeg(Bytes file, WsPictureSink& sink) {
    jpeg_error_mgr errors{};
    jpeg_decompress_struct decoder{};
    decoder.err = jpeg_std_error(&errors);
    errors.error_exit = throwJpegError;
    // The library would fill the rest of a cut file with grey.
    errors.emit_message = [](j_common_ptr self, int /*level*/) {
        if (self->err->msg_code == JWRN_JPEG_EOF) {
            throwJpegError(self);
        }
    };
    jpeg_create_decompress(&decoder);
    const std::unique_ptr<jpeg_decompress_struct, decltype(&jpeg_destroy_decompress)> owner(&decoder,
                                                                                            jpeg_destroy_decompress);
    jpeg_mem_src(&decoder, file.data(), file.size());
    jpeg_save_markers(&decoder, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(&decoder, TRUE);
    for (const jpeg_marker_struct* marker = decoder.marker_list; marker != nullptr; marker = marker->next) {
        if (const Bytes content(marker->data, marker->data_length); textOf(content).starts_with(exifMark)) {
            sink.orientation = orientationIn(content);
            break;
        }
    }
    const size_t width = decoder.image_width;
    uint8_t* row = roomFor(sink, decoder.image_height, decoder.image_width);
    std::vector<uint8_t> inks(decoder.num_components == 4 ? 4 * width : 0);
    decoder.out_color_space = inks.empty() ? JCS_RGB : JCS_CMYK;
    jpeg_start_decompress(&decoder);
    for (; decoder.output_scanline < decoder.output_height; row += 3 * width) {
        uint8_t* target = inks.empty() ? row : inks.data();
        jpeg_read_scanlines(&decoder, &target, 1);
        // Inks are stored inverted.
        for (size_t at = 0; !inks.empty() && at < 3 * width; ++at) {
            row[at] = static_cast<uint8_t>((inks[at / 3 * 4 + at % 3] * inks[at / 3 * 4 + 3] + 127) / 255);
        }
    }
}

class PngDecoder {
public:
    explicit PngDecoder(Bytes file)
        : rest_(file), png_(png_create_read_struct(
                           PNG_LIBPNG_VER_STRING, nullptr,
                           [](png_structp, png_const_charp message) { throw std::runtime_error(message); },
                           [](png_structp, png_const_charp) {})),
          info_(png_create_info_struct(png_)) {}
    ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }
    PngDecoder(const PngDecoder&) = delete;
    PngDecoder& operator=(const PngDecoder&) = delete;

    void decode(WsPictureSink& sink) {
        if (info_ == nullptr) {
            throw std::bad_alloc();
        }
        png_set_read_fn(png_, &rest_, take);
        png_read_info(png_, info_);
        const size_t height = png_get_image_height(png_, info_);
        const size_t width = png_get_image_width(png_, info_);
        uint8_t* pixels = roomFor(sink, static_cast<int64_t>(height), static_cast<int64_t>(width));
        png_set_expand(png_);
        png_set_strip_16(png_);
        png_set_strip_alpha(png_);
        png_set_gray_to_rgb(png_);
        std::vector<png_bytep> rows(height);
        for (size_t row = 0; row < height; ++row) {
            rows[row] = pixels + 3 * width * row;
        }
        png_read_image(png_, rows.data());
        png_read_end(png_, info_);
        png_uint_32 size = 0;
        if (png_bytep exif = nullptr; png_get_eXIf_1(png_, info_, &size, &exif) != 0) {
            sink.orientation = orientationIn({exif, size});
        }
    }

private:
    static void take(png_structp png, png_bytep out, size_t count) {
        Bytes& rest = *static_cast<Bytes*>(png_get_io_ptr(png));
        if (count > rest.size()) {
            throw std::runtime_error("the file ends early");
        }
        std::memcpy(out, rest.data(), count);
        rest = rest.subspan(count);
    }

    Bytes rest_;
    png_structp png_;
    png_infop info_;
};

void decodeWebp(Bytes file, WsPictureSink& sink) {
    int width = 0;
    int height = 0;
    if (WebPGetInfo(file.data(), file.size(), &width, &height) == 0 ||
        WebPDecodeRGBInto(file.data(), file.size(), roomFor(sink, height, width),
                          static_cast<size_t>(int64_t{3} * width * height), 3 * width) == nullptr) {
        throw std::runtime_error("it is a damaged or animated WebP");
    }
    const WebPData data{file.data(), file.size()};
    const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> chunks(WebPDemux(&data), WebPDemuxDelete);
    if (WebPChunkIterator exif{}; chunks && WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &exif) != 0) {
        sink.orientation = orientationIn({exif.chunk.bytes, exif.chunk.size});
    }
}

} // namespace

const char* decodePicture(const uint8_t* file, int64_t bytes, WsPictureSink* sink) {
    thread_local std::string failure;
    const Bytes content(file, static_cast<size_t>(bytes));
    const std::string_view start = textOf(content);
    try {
        if (start.starts_with("\xFF\xD8\xFF")) {
            decodeJpeg(content, *sink);
        } else if (start.starts_with("\x89PNG")) {
            PngDecoder(content).decode(*sink);
        } else if (start.starts_with("RIFF") && start.find("WEBP") == 8) {
            decodeWebp(content, *sink);
        } else {
            return "it is not a JPEG, PNG or WebP file";
        }
    } catch (const std::exception& error) {
        failure = error.what();
        return failure.c_str();
    }
    return nullptr;
}

} // namespace ws
