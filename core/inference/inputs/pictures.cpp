#include "inference/inputs/pictures.h"

#include "base/error.h"
#include "base/paths.h"
#include "base/system.h"
#include "base/text.h"
#include "formats/folder_names.h"
#include "inference/engine/engine.h"
#include "inference/inputs/examples.h"

#include <algorithm>

namespace ws {
namespace {

/// Also those that are not decoded, which are then refused and not passed over.
bool isPictureName(const fs::path& name) {
    return isOneOf(lowerCase(name.extension().string()),
                   {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".heic",
                    ".heif", ".avif", ".ppm", ".pgm"});
}

void listPictures(const Job& job, const fs::path& within, Examples& examples) {
    std::vector<std::string> names = namesIn(examples.source / within);
    std::ranges::stable_sort(names, naturalLess);
    for (const std::string& name : names) {
        job.throwIfCancelled();
        const fs::path path = examples.source / within / name;
        if (isFolder(path)) {
            // A link may lead back to a folder above.
            const std::string here = (realPath(examples.source / within) / "").string();
            if (name != "__MACOSX" && !here.starts_with((realPath(path) / "").string())) {
                listPictures(job, within / name, examples);
            }
        } else if (isPictureName(name)) {
            examples.items.push_back({(within / name).string(), within.empty() ? "" : within.begin()->string()});
            examples.key = makeKey("picture", examples.key, InputFile(path).identity());
        }
    }
}

struct DecodedPicture {
    int64_t height = 0;
    int64_t width = 0;
    int32_t orientation = 1;
    Array pixels{};

    Array upright() const {
        Array stored = pixels.call("permute", {Shape{0, 3, 1, 2}});
        if (orientation < 2 || orientation > 8) {
            return stored;
        }
        // The dimensions to reverse for each orientation from 1, after those from 5 on are transposed.
        const std::array<Shape, 4> reversed{Shape{}, Shape{3}, Shape{2, 3}, Shape{2}};
        return (orientation > 4 ? stored.transpose() : stored)
            .call("flip", {reversed.at(static_cast<size_t>(orientation - 1) % 4)});
    }
};

uint8_t* makeRoom(void* context, int64_t height, int64_t width) {
    DecodedPicture& picture = *static_cast<DecodedPicture*>(context);
    picture = {height, width};
    if (height * width > mostPixels) {
        return nullptr;
    }
    picture.pixels = Array::uninitialised({1, height, width, 3}, ArrayType::UInt8);
    return picture.pixels.data<uint8_t>();
}

DecodedPicture decodeFile(const WsInputApi& api, const fs::path& path) {
    constexpr int64_t mostFileBytes = 1'000'000'000;
    const InputFile file(path);
    if (file.size() > mostFileBytes) {
        failAt(path, "it passes the limit of {} for a picture; scale it down.", formatBytes(mostFileBytes));
    }
    const std::string bytes = file.readString(0, file.size());
    DecodedPicture picture;
    WsPictureSink sink{&picture, makeRoom, 1};
    const char* failure = api.decodePicture(reinterpret_cast<const uint8_t*>(bytes.data()), file.size(), &sink);
    if (picture.height * picture.width > mostPixels) {
        failAt(path, "its {} by {} pixels pass the limit of {}; scale it down.", picture.width, picture.height,
               formatCount(mostPixels));
    }
    if (failure != nullptr) {
        failAt(path, "the picture cannot be decoded ({}); save it again as JPEG or PNG, or take it out of the folder.",
               failure);
    }
    picture.orientation = sink.orientation;
    return picture;
}

} // namespace

Examples readPictureFolder(const Job& job, const fs::path& folder) {
    if (!isFolder(folder)) {
        failAt(folder, "it is not a folder; name one that holds pictures.");
    }
    Examples examples{ExampleKind::Pictures, folder};
    listPictures(job, {}, examples);
    if (examples.items.empty()) {
        failAt(folder, "it holds no pictures; name a folder of JPEG, PNG or WebP files.");
    }
    const auto isLoose = [](const Example& example) { return example.label.empty(); };
    if (const auto loose = std::ranges::find_if(examples.items, isLoose);
        loose != examples.items.end() && !std::ranges::all_of(examples.items, isLoose)) {
        failAt(folder, "'{}' has no label, though the pictures in subfolders do; move it into one, or take it out.",
               asUtf8(loose->input));
    }
    return examples;
}

void forEachPicture(const Job& job, std::span<const fs::path> paths,
                    const std::function<void(size_t, const Array&)>& use) {
    constexpr int mostAtOnce = 4; // A large photograph takes 150 MB.
    const WsInputApi& api = Engine(moduleFolder()).inputs();
    const auto atOnce = static_cast<size_t>(std::min(job.threads(), mostAtOnce));
    for (size_t first = 0; first < paths.size(); first += atOnce) {
        std::vector<DecodedPicture> decoded(std::min(atOnce, paths.size() - first));
        job.forEach(std::ssize(decoded), [&](int64_t index) {
            decoded[static_cast<size_t>(index)] = decodeFile(api, paths[first + static_cast<size_t>(index)]);
        });
        for (size_t index = 0; index < decoded.size(); ++index) {
            use(first + index, decoded[index].upright());
        }
    }
}

Array resizedPicture(const Array& picture, int64_t height, int64_t width, Resampling resampling) {
    return picture.call(resampling == Resampling::Bilinear  ? "_upsample_bilinear2d_aa"
                        : resampling == Resampling::Bicubic ? "_upsample_bicubic2d_aa"
                                                            : "_upsample_lanczos2d_aa",
                        {Shape{height, width}, false});
}

Thumbnail thumbnailOf(const Job& job, const fs::path& path, int side) {
    Thumbnail thumbnail;
    forEachPicture(job, {&path, 1}, [&](size_t, const Array& picture) {
        const auto scaled = [&](int64_t dimension) {
            return std::max(
                1, static_cast<int>(picture.size(dimension) * side / std::max(picture.size(2), picture.size(3))));
        };
        const Array small = resizedPicture(picture, scaled(2), scaled(3), Resampling::Bilinear)
                                .call("permute", {Shape{0, 2, 3, 1}})
                                .call("contiguous");
        thumbnail = {scaled(2), scaled(3), {small.data<uint8_t>(), small.data<uint8_t>() + small.elements()}};
    });
    return thumbnail;
}

} // namespace ws
